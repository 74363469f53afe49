//go:build linux && cgo

package launch

import (
	"context"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// buildShim compiles the shim for the PyTorch that owns the given libc10_cuda.so.
// Its error may go into a trace and so names no path. The compiler's output goes to warn.
func (l Library) buildShim(ctx context.Context, built, library string, warn func(string)) (string, error) {
	const shimFile = "shim.so"
	folder := filepath.Join(built, "shim-"+digest(identify(library)))
	return filepath.Join(folder, shimFile), buildOnce(folder, func(draft string) error {
		compiler, err := findCompiler("CXX", "c++", "g++", "clang++")
		if err != nil {
			return err
		}
		arguments, err := shimArguments(built, filepath.Dir(library))
		if err != nil {
			return err
		}
		// A release that does not compile is tried again only with another compiler or other CUDA headers.
		path, _ := exec.LookPath(compiler[0])
		verdict := folder + "-" + digest(slices.Concat([]string{identify(path)}, compiler, arguments)...) + ".failed"
		if exists(verdict) {
			warn("an earlier attempt to compile the " + l.Name + " for this PyTorch failed; see " + verdict + ", and delete it to try again")
			return errDoesNotCompile
		}
		warn("compiling the " + l.Name + " for this PyTorch; that takes some seconds, once")
		output, err := compile(ctx, compiler, draft, slices.Concat(Glob(built, l.Shim), arguments, []string{"-o", shimFile}))
		if err == nil {
			return nil
		}
		if warn(output); errorInSource.MatchString(output) {
			_ = os.WriteFile(verdict, []byte(output+"\n"), 0o600) // without it, the next run only takes longer
		}
		return errDoesNotCompile
	})
}

var (
	errDoesNotCompile = errors.New("it does not compile against this release's headers")
	// errorInSource tells a lasting failure from a compiler that was killed or found the disk full.
	errorInSource = regexp.MustCompile(`:\d+:\d+: error`)
)

func shimArguments(built, libraries string) ([]string, error) {
	headers := filepath.Join(libraries, "../include")
	if !exists(filepath.Join(headers, "c10/cuda/CUDACachingAllocator.h")) {
		return nil, errors.New("PyTorch's headers are not beside its libraries")
	}
	cuda := findCUDAHeaders(libraries)
	if cuda == "" {
		return nil, errors.New("cuda_runtime_api.h was not found: set CUDA_HOME to a CUDA toolkit")
	}
	return []string{
		"-std=c++20", "-O2", stringABIFlag(filepath.Join(libraries, "libc10.so")),
		"-isystem", headers, "-isystem", filepath.Join(headers, "torch/csrc/api/include"),
		"-isystem", cuda, "-idirafter", filepath.Join(built, "include"),
		"-L", libraries, "-Xlinker", "-rpath", "-Xlinker", libraries, "-lc10", "-lc10_cuda", "-ltorch_cpu",
	}, nil
}

// findCUDAHeaders prefers those installed with PyTorch, by pip or conda, to a toolkit's.
func findCUDAHeaders(libraries string) string {
	candidates := Glob(filepath.Join(libraries, "../.."), "nvidia/*/include")
	toolkits := []string{filepath.Dir(libraries), os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")}
	if nvcc, err := exec.LookPath("nvcc"); err == nil {
		toolkits = append(toolkits, filepath.Dir(filepath.Dir(nvcc)))
	}
	for _, toolkit := range append(toolkits, "/usr/local/cuda", "/usr") {
		if toolkit != "" {
			candidates = append(append(candidates, filepath.Join(toolkit, "include")), Glob(toolkit, "targets/*/include")...)
		}
	}
	for _, folder := range candidates {
		if exists(filepath.Join(folder, "cuda_runtime_api.h")) {
			return folder
		}
	}
	return ""
}

// stringABIFlag picks the std::string that the library was built with.
func stringABIFlag(library string) string {
	if file, err := elf.Open(library); err == nil {
		defer func() { _ = file.Close() }()
		symbols, _ := file.DynamicSymbols()
		if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return strings.Contains(s.Name, "__cxx11") }) {
			return "-D_GLIBCXX_USE_CXX11_ABI=0"
		}
	}
	return "-D_GLIBCXX_USE_CXX11_ABI=1"
}

// Glob matches a pattern under a folder whose own name may hold any character.
func Glob(folder, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(folder), pattern) // our patterns are well formed
	for i, match := range matches {
		matches[i] = filepath.Join(folder, match)
	}
	return matches
}
