//go:build linux && cgo

package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/standin"
	"github.com/allocsim/allocsim/internal/testfiles"
)

func TestCapture(t *testing.T) {
	driver := standin.Build(t)
	program := filepath.Join(driver.Dir, "workload")
	source := testfiles.Path(t, "trace/capture/testdata/workload.c")
	if said, err := exec.Command("cc", "-D_GNU_SOURCE", source, "-o", program, "-I", driver.Dir, "-L", driver.Dir, "-lcuda", "-ldl", "-pthread").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	t.Setenv("LD_LIBRARY_PATH", driver.Dir)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Chdir(t.TempDir())

	killed := run(t, "capture", "-o", "my run.arrow", "--", program, "die", "9")
	if killed.status != 137 || killed.stdout != "" {
		t.Errorf("exit %d and stdout %q, want 137 and nothing", killed.status, killed.stdout)
	}
	wantText(t, killed.stderr, "wrote my run.arrow", "cut short: killed by SIGKILL", "pool: none seen",
		"driver: 100 allocations on device 0, peak 1 B requested", "next: allocsim explain 'my run.arrow'")

	wantText(t, run(t, "capture", program, "none", "--flag-of-the-program").stderr, "no device allocation", "may be on the CPU")
	for _, name := range []string{"run.arrow", "run-2.arrow"} {
		wantText(t, run(t, "capture", program, "churn", "1").stderr, "wrote "+name)
	}
	if files, _ := os.ReadDir("."); len(files) != 3 {
		t.Errorf("files: %v, want the three traces", files)
	}

	wantText(t, run(t, "capture", "-o", "run.arrow", program, "none").stderr, "run.arrow is not of this run")
	if got := run(t, "capture", "-o", "run.arrow", program, "churn", "1").stderr; strings.Contains(got, "not of this run") {
		t.Errorf("a trace that was written anew: %s", got)
	}

	if err := os.WriteFile("train.py", []byte("print(1)\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	wantError(t, []string{"capture", "./train.py"}, "cannot run ./train.py", "its interpreter")
	wantError(t, []string{"capture", "./absent"}, "cannot run ./absent: no such file")
	wantError(t, []string{"capture", "-o", "run.csv", program}, "capture writes Arrow")
	wantError(t, []string{"capture"}, "PROGRAM")
	wantError(t, []string{"capture", "-o", "-", "--", program}, "stdout belongs to the program")
	wantError(t, []string{"capture", "-o", program, "--", program}, "will not be overwritten")
}
