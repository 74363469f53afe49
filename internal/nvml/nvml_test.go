package nvml_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/nvml"
	"github.com/allocsim/allocsim/internal/testsupport/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startHolder starts a process that holds 3 MiB on the machine's second GPU, the only one it can see.
func startHolder(t *testing.T, driver standin.Driver) (pid int, uuid [16]byte) {
	program := filepath.Join(t.TempDir(), "hold")
	cc := exec.Command("cc", "-o", program, "testdata/hold.c", "-I", driver.Dir, "-L", driver.Dir, "-lcuda")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	holder := exec.Command(program)
	holder.Env = append(driver.Env(), "CUDA_VISIBLE_DEVICES=1")
	input, output := must(holder.StdinPipe()), must(holder.StdoutPipe())
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(input.Close(), holder.Wait()); err != nil {
			t.Error(err)
		}
	})
	must(io.ReadFull(output, uuid[:]))
	return holder.Process.Pid, uuid
}

func TestAnotherProcessIsFoundOnItsOwnGPU(t *testing.T) {
	pid, uuid := startHolder(t, standin.Load(t))
	library := must(nvml.Open())
	device := must(library.DeviceByUUID(uuid))

	const held = standin.ContextBytes + 4<<20
	if got := must(device.Name()); got != "Stand-in GPU 1" {
		t.Errorf("name = %q", got)
	}
	if got := must(device.ProcessBytes(pid)); got != held {
		t.Errorf("the process holds %d bytes, want %d", got, held)
	}
	if got, want := must(device.Memory()), (nvml.Memory{Total: 4 << 30, Free: 4<<30 - held}); got != want {
		t.Errorf("memory = %+v, want %+v", got, want)
	}
	if _, err := device.ProcessBytes(os.Getpid()); !errors.Is(err, nvml.ErrNotListed) {
		t.Errorf("a process without a context: %v", err)
	}
	if _, err := must(library.Devices())[0].ProcessBytes(pid); !errors.Is(err, nvml.ErrNotListed) {
		t.Errorf("the other GPU: %v", err)
	}
}

func TestUnknownUUID(t *testing.T) {
	standin.Load(t)
	_, err := must(nvml.Open()).DeviceByUUID([16]byte{1})
	if err == nil || err.Error() != "nvmlDeviceGetHandleByUUID: NVML error 6" {
		t.Errorf("err = %v", err)
	}
}

func TestABinaryThatBindsAtOnceStartsWithAndWithoutADriver(t *testing.T) {
	driver, probe := standin.Load(t), filepath.Join(t.TempDir(), "probe")
	if output, err := exec.Command("go", "build", "-ldflags=-extldflags=-Wl,-z,now", "-o", probe, "./testdata/probe").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for want, env := range map[string][]string{"1.2.3": driver.Env(), "probed": {}} {
		run := exec.Command(probe)
		run.Env = env
		if output, err := run.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %q and %v", want, output, err)
		}
	}
}
