//go:build linux && cgo

package capture

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// preloadSeparators split LD_PRELOAD, which has no way to quote them.
const preloadSeparators = ": "

// injection is what gets the hook into a program: the library, and a socket on
// which its processes ask for the PyTorch shim once they know which PyTorch they have.
type injection struct {
	private, hook string
	listener      net.Listener
	stop          context.CancelFunc
	server        sync.WaitGroup
	warn          func(string)
}

func prepareInjection(ctx context.Context, warn func(string)) (*injection, error) {
	private, err := makePrivateFolder()
	if err != nil {
		return nil, err
	}
	in := &injection{private: private, warn: warn}
	ctx, in.stop = context.WithCancel(ctx)
	if in.hook, err = buildHook(ctx, cacheFolder(private)); err == nil {
		in.listener, err = net.Listen("unix", filepath.Join(private, "shim"))
	}
	if err != nil {
		in.close()
		return nil, err
	}
	in.server.Go(func() { in.serveShims(ctx) })
	return in, nil
}

// makePrivateFolder avoids a TMPDIR too long for a socket's address or unfit for LD_PRELOAD.
func makePrivateFolder() (string, error) {
	const maxLength = 72
	parent := os.TempDir()
	if len(parent) > maxLength || strings.ContainsAny(parent, preloadSeparators) || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "allocsim-")
}

func (in *injection) close() {
	in.stop()
	if in.listener != nil {
		_ = in.listener.Close()
	}
	in.server.Wait()
	_ = os.RemoveAll(in.private)
}

// serveShims answers one process at a time, so that the ranks of a job share one compilation.
func (in *injection) serveShims(ctx context.Context) {
	replies := map[string]string{}
	for {
		connection, err := in.listener.Accept()
		if err != nil {
			return
		}
		release := context.AfterFunc(ctx, func() { _ = connection.Close() })
		if request, err := io.ReadAll(connection); err == nil {
			library := string(request)
			if replies[library] == "" {
				replies[library] = in.shimOrReason(ctx, library)
			}
			_, _ = io.WriteString(connection, replies[library]) // the process may have been killed
		}
		release()
		_ = connection.Close()
	}
}

func (in *injection) shimOrReason(ctx context.Context, library string) string {
	shim, err := buildShim(ctx, in.hook, library, in.warn)
	if err == nil {
		return shim
	}
	if ctx.Err() == nil {
		in.warn(fmt.Sprintf("the PyTorch tracker cannot be built (%v), so the trace will hold less", err))
	}
	return err.Error()
}

// environment adds to the user's settings and replaces none. The hook is
// preloaded last, so that it sees what the user's own interposers pass on.
func (in *injection) environment(buffers string, noStacks bool) []string {
	library := filepath.Join(in.hook, hookFile)
	environment := append(os.Environ(),
		"ALLOCSIM_BUFFERS="+buffers,
		"ALLOCSIM_SOCKET="+in.listener.Addr().String(),
		"LD_PRELOAD="+joinList(os.Getenv("LD_PRELOAD"), library),
		// AddressSanitizer would refuse to start behind a preloaded library.
		"ASAN_OPTIONS="+joinList("verify_asan_link_order=0", os.Getenv("ASAN_OPTIONS")),
		"PYTHONPATH="+joinList(filepath.Dir(library), os.Getenv("PYTHONPATH")))
	switch {
	case noStacks:
		return append(environment, "ALLOCSIM_NO_STACKS=1")
	case os.Getenv("NVTX_INJECTION64_PATH") != "":
		in.warn("NVTX ranges will not be recorded: NVTX_INJECTION64_PATH gives them to another tool")
		return environment
	}
	return append(environment, "NVTX_INJECTION64_PATH="+library)
}

func joinList(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ":" + second
}
