//go:build linux && cgo

package launch

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// preloadSeparators split LD_PRELOAD, which has no way to quote them.
const preloadSeparators = ": "

// Injection gets a library into a program. It holds the compiled library, and a socket
// on which the program's processes ask for the shim once they know which PyTorch they have.
type Injection struct {
	// Private is a folder that only this user can read, with a path short enough for sockets. Close removes it.
	Private string
	// Path is the compiled library.
	Path string

	library  Library
	built    string
	listener net.Listener
	stop     context.CancelFunc
	server   sync.WaitGroup
	warn     func(string)
}

// Prepare compiles the library unless the cache has it, and starts answering requests for its shim.
func Prepare(ctx context.Context, library Library, warn func(string)) (*Injection, error) {
	private, err := makePrivateFolder()
	if err != nil {
		return nil, err
	}
	in := &Injection{Private: private, library: library, warn: warn}
	ctx, in.stop = context.WithCancel(ctx)
	if in.built, err = library.build(ctx, cacheFolder(private)); err == nil {
		in.Path = filepath.Join(in.built, library.File)
		in.listener, err = net.Listen("unix", filepath.Join(private, "shim"))
	}
	if err != nil {
		in.Close()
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

// Close stops answering and removes the private folder.
func (in *Injection) Close() {
	in.stop()
	if in.listener != nil {
		_ = in.listener.Close()
	}
	in.server.Wait()
	_ = os.RemoveAll(in.Private)
}

// serveShims answers one process at a time, so that the ranks of a job share one compilation.
func (in *Injection) serveShims(ctx context.Context) {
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

func (in *Injection) shimOrReason(ctx context.Context, library string) string {
	shim, err := in.library.buildShim(ctx, in.built, library, in.warn)
	if err == nil {
		return shim
	}
	if ctx.Err() == nil {
		in.library.ShimFailed(err)
	}
	return err.Error()
}

// Environment returns the given environment with the library preloaded. It adds to the user's
// settings and replaces none. The library comes last, so that it sees what the user's own interposers pass on.
func (in *Injection) Environment(environment []string) []string {
	return append(environment,
		in.library.SocketVariable+"="+in.listener.Addr().String(),
		"LD_PRELOAD="+JoinList(Lookup(environment, "LD_PRELOAD"), in.Path),
		// AddressSanitizer would refuse to start behind a preloaded library.
		"ASAN_OPTIONS="+JoinList("verify_asan_link_order=0", Lookup(environment, "ASAN_OPTIONS")))
}

// Lookup returns a variable's value in an environment, where the last setting counts.
func Lookup(environment []string, name string) string {
	for _, setting := range slices.Backward(environment) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}

// JoinList joins two colon-separated lists, either of which may be empty.
func JoinList(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ":" + second
}
