package commands

import (
	"encoding/json"
	"strings"
	"testing"
)

// outcome is what one command line printed and returned.
type outcome struct {
	stdout, stderr string
	status         int
}

func run(t testing.TB, args ...string) outcome {
	t.Helper()
	return runWithStdin(t, "", args...)
}

func runWithStdin(t testing.TB, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	status := Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{stdout.String(), stderr.String(), status}
}

// runOK runs a command that must succeed and returns its stdout.
func runOK(t testing.TB, args ...string) string {
	t.Helper()
	got := run(t, args...)
	if got.status != 0 {
		t.Fatalf("%v: exit %d: %s%s", args, got.status, got.stderr, got.stdout)
	}
	return got.stdout
}

// runJSON runs a command with --json and decodes what it printed.
func runJSON[T any](t *testing.T, args ...string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(runOK(t, append(args, "--json")...)), &value); err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return value
}

// wantError runs a command that must fail with a message that has all the parts.
func wantError(t *testing.T, args []string, parts ...string) {
	t.Helper()
	got := run(t, args...)
	if got.status != int(exitError) {
		t.Fatalf("%v: exit %d, want 2: %s%s", args, got.status, got.stderr, got.stdout)
	}
	wantText(t, got.stderr, parts...)
}

// wantText looks for each part, wherever the lines were folded.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
