//go:build linux && cgo

package emulate_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/allocsim/allocsim/capture/emulate"
)

func checkpoints(t *testing.T) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "my runs")
	const layout = `mkdir -p "$0"/out/step-1/shards "$0"/out/step-2 && cd "$0" && echo one >out/step-1/shards/a && echo two >out/step-2/model &&
		echo best >best.pt && echo started >log && ln -s out/step-2 latest && ln -s "$0" ../elsewhere`
	if said, err := exec.Command("sh", "-c", layout, folder).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return folder
}

func contents(t *testing.T, folder string) string {
	t.Helper()
	var all strings.Builder
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(path) // a folder has none
		fmt.Fprintln(&all, path, info.Mode(), info.ModTime(), string(content))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

// Each script runs once for real and once emulated. It must print the same, and leave the second folder as it was.
func TestTheProgramSeesItsChangesAndTheUserDoesNot(t *testing.T) {
	const show = "; find . | sort; find . -type f | sort | while read -r file; do cat \"$file\"; done"
	for name, lines := range map[string]string{
		"overwrite":         "echo junk >best.pt; echo more >>log; : >out/step-2/model",
		"rotate":            "mkdir out/step-3 && echo three >out/step-3/model && rm -r out/step-1 && ln -sfn out/step-3 latest && cat latest/model",
		"save atomically":   "echo new >best.tmp && mv best.tmp best.pt && cat best.pt",
		"move away":         "mv out old && mv best.pt old/ && mkdir out && cat old/step-1/shards/a",
		"through links":     "echo junk >latest/model; echo junk >../elsewhere/best.pt; cat out/step-2/model ../elsewhere/latest/model",
		"start afresh":      "rm -rf out && mkdir -p out/step-1 && cd out/step-1 && echo x >../y && basename \"$(/bin/pwd)\" && cat ../../log && cd ../..",
		"links and modes":   "ln best.pt copy && echo junk >copy && chmod 600 log && truncate -s 2 log && touch out/step-2/model && cp -r out out2",
		"refusals are kept": "rmdir out 2>&1; mkdir out 2>&1; rm absent 2>&1; (echo x >no/such/file) 2>/dev/null || echo refused",
		"holes":             "dd if=/dev/zero of=big bs=2M count=3 2>/dev/null; wc -c <big; rm big",
	} {
		t.Run(name, func(t *testing.T) {
			lines = `cd "$0" && ` + lines + show
			expected, err := exec.Command("sh", "-c", lines, checkpoints(t)).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, expected)
			}
			folder := checkpoints(t)
			before := contents(t, folder)
			got := run(t, emulate.Options{}, "sh", "-c", lines, folder)
			want(t, "what the program saw", got.stdout+got.stderr, string(expected))
			want(t, "the user's files", contents(t, folder), before)
		})
	}
}

func TestAWritableFolderIsReallyWritten(t *testing.T) {
	folder := checkpoints(t)
	got := run(t, emulate.Options{Writable: []string{filepath.Join(folder, "latest")}}, "sh", "-c", `cd "$0"; echo kept >out/step-2/model; echo junk >best.pt`, folder)
	wantIn(t, contents(t, folder), "kept", "best\n")
	wantIn(t, got.warnings, "meaningless", "discarded what the program wrote to "+filepath.Join(folder, "best.pt"))
}

func TestAWritableFolderMayHaveALineBreakInItsName(t *testing.T) {
	parent := t.TempDir()
	folder := filepath.Join(parent, "a\nb")
	want(t, "making the folder", os.Mkdir(folder, 0o700), nil)
	run(t, emulate.Options{Writable: []string{folder}}, "sh", "-c", `echo kept >"$0/model"; echo junk >"$0/../a"`, folder)
	written, _ := os.ReadFile(filepath.Join(folder, "model"))
	want(t, "the file in it", string(written), "kept\n")
	entries, _ := os.ReadDir(parent)
	want(t, "entries beside it", len(entries), 1)
}

func TestAnUploadStopsTheRunAndADownloadDoesNot(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs Python")
	}
	served := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { served <- r.Method + " " + r.RequestURI }))
	defer server.Close()
	for request, passes := range map[string]bool{
		"GET /bucket/best.pt": true, "POST /api/models/me/mine/paths-info/main": true,
		"PUT /bucket/best.pt": false, "DELETE /bucket/best.pt": false, "POST /bucket?delete": false, "POST /api/models/me/mine/commit/main": false,
	} {
		got := run(t, emulate.Options{}, "python3", "-c", `import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1])
connection.request(*sys.argv[2].split()), connection.getresponse()`, server.Listener.Addr().String(), request)
		want(t, request+" arrived", len(served) == 1 && <-served == request, passes)
		want(t, request+" let the program finish", got.ExitStatus == 0, passes)
	}
}

func TestTheKernelStopsAProgramThatGoesAroundTheCLibrary(t *testing.T) {
	if version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 || version < 2 {
		t.Skip("needs Landlock")
	}
	best := filepath.Join(checkpoints(t), "best.pt")
	want(t, "the status", run(t, emulate.Options{}, "env", "EMULATE_TEST_REMOVE="+best, os.Args[0]).ExitStatus, 3)
	want(t, "removing it ourselves", os.Remove(best), nil)
}

func TestWithPyTorchCheckpointsSurviveAndCostNoMemory(t *testing.T) {
	interpreter, folder := python(t), checkpoints(t)
	before := contents(t, folder)
	got := run(t, emulate.Options{}, interpreter, "-c", `
import glob, os, resource, shutil, sys, safetensors.torch, torch
os.chdir(sys.argv[1])
torch.save({"weights": torch.empty(3 << 30, dtype=torch.uint8, device="cuda").view(torch.float), "step": torch.tensor(7).cuda()}, "best.pt")
assert torch.load("best.pt", "cpu", mmap=True)["step"] == 7
assert os.stat("best.pt").st_blocks * 512 < 1 << 24 and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 << 20
safetensors.torch.save_file({"step": torch.tensor([7]).cuda()}, "out/step-2/model")
assert safetensors.torch.load_file("latest/model", "cuda")["step"] == 7
shutil.copytree("out/step-1", "out/step-3")
shutil.rmtree("out/step-1")
assert sorted(glob.glob("out/*")) == ["out/step-2", "out/step-3"]`, folder)
	got.succeeded(t)
	want(t, "the user's files", contents(t, folder), before)
}
