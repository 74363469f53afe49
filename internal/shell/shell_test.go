package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/table"
)

func TestBashReadsBackWhatIsPrinted(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	words := []string{"plain.py", "", "~", "~/data", "~root", "path=~/x", "=x", "a b", "it's", "$HOME", "*", `a\nb`,
		"import torch\nprint('\\n', \"é\")\n", "tab\t1!", "\x1b[2J", "\xff", "\u202e"}
	// Every output spells out what would steer a terminal.
	output, err := exec.CommandContext(t.Context(), "bash", "-c", table.Printable(`printf '%s\0' `+Line(words...))).Output()
	if got := strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00"); err != nil || !slices.Equal(got, words) {
		t.Errorf("bash reads %s as %q (%v)", Line(words...), got, err)
	}
}

func TestARecordedHomeBecomesThePastersOwn(t *testing.T) {
	if got, want := Line("ls", Home, "--cache="+Home, "~"), `ls "$HOME" --cache="$HOME" '~'`; got != want {
		t.Errorf("the line is %s, want %s", got, want)
	}
}

func TestAnInputThatIsGoneGetsThePlaceholder(t *testing.T) {
	for name, want := range map[string]string{Stdin: "FILE", "/dev/stdin": "FILE", "/dev/fd/63": "FILE", "/dev/shm/a.csv": "/dev/shm/a.csv", "-a b": "'./-a b'"} {
		if got := Input(name, "FILE"); got != want {
			t.Errorf("%s is written as %s, want %s", name, got, want)
		}
	}
}
