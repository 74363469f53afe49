//go:build linux && cgo

package emulate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/allocsim/allocsim/internal/launch"
)

// writableFolders returns the folders that the program may really change, with their links followed.
func (m *Machine) writableFolders(environment []string, buffers string) ([]string, error) {
	if err := os.MkdirAll(m.cache(""), 0o700); err != nil {
		return nil, err
	}
	var folders []string
	add := func(folder string) error {
		folder, err := filepath.Abs(folder)
		if err == nil {
			folder, err = filepath.EvalSymlinks(folder)
		}
		if err == nil {
			folders = append(folders, folder)
		}
		return err
	}
	for _, folder := range m.options.Writable {
		if err := add(folder); err != nil {
			return nil, fmt.Errorf("--writable: %w", err)
		}
	}
	// Downloads are the same as in a real run, and worth keeping.
	setting := func(name string, otherwise ...string) string {
		return cmp.Or(launch.Lookup(environment, name), filepath.Join(otherwise...))
	}
	cache := setting("XDG_CACHE_HOME", setting("HOME"), ".cache")
	hub := setting("HF_HOME", cache, "huggingface")
	for _, folder := range []string{
		"/dev", "/proc", buffers, m.injection.Private, m.cache(""),
		setting("HF_HUB_CACHE", hub, "hub"), setting("HF_XET_CACHE", hub, "xet"), filepath.Join(setting("TORCH_HOME", cache, "torch"), "hub"),
	} {
		_ = add(folder) // one that does not exist is made in the scratch folder
	}
	return folders, nil
}

// scratch is where files/scratch.c keeps the program's changes.
func (m *Machine) scratch() string {
	private, err := filepath.EvalSymlinks(m.injection.Private)
	if err != nil {
		private = m.injection.Private
	}
	return filepath.Join(private, "files")
}

func (m *Machine) fileEnvironment(writable []string) []string {
	var folders strings.Builder
	for _, folder := range writable {
		folders.WriteString(strings.TrimSuffix(folder, "/") + "//") // the one end that no clean path contains
	}
	return []string{
		"ALLOCSIM_SCRATCH=" + m.scratch(), "ALLOCSIM_WRITABLE=" + folders.String(),
		"TMPDIR=" + m.private("tmp"), "PYTHONDONTWRITEBYTECODE=1",
		// Inductor keeps choices that it made by timing, which must not reach a real run. Compiled kernels are right anywhere.
		"TORCHINDUCTOR_CACHE_DIR=" + filepath.Join(m.private("tmp"), "inductor"),
		"TRITON_CACHE_DIR=" + m.cache("triton"), "TORCH_EXTENSIONS_DIR=" + m.cache("extensions"), "PYTORCH_KERNEL_CACHE_PATH=" + m.cache(""),
	}
}

// Discarded lists the files that the program believes it has written.
func (m *Machine) Discarded() (paths []string) {
	scratch := m.scratch()
	_ = filepath.WalkDir(scratch, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode()&fs.ModeSticky == 0 {
			paths = append(paths, strings.TrimPrefix(path, scratch))
		}
		return nil
	})
	return paths
}

// confined calls start on a thread that may change files only in the given folders, and whose children inherit that.
// It stops what goes around the C library, such as a static program. Before Linux 5.19 it only calls start.
func confined(writable []string, start func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends with the goroutine
		if err := restrictThread(writable); err != nil {
			result <- fmt.Errorf("cannot protect your files from the emulated program: %w", err)
			return
		}
		result <- start()
	}()
	return <-result
}

func restrictThread(writable []string) error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 { // version 1 would forbid every move between folders
		return nil
	}
	changes := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER)
	if version >= 3 {
		changes |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&changes)), unsafe.Sizeof(changes), 0)
	if errno != 0 {
		return errno
	}
	defer func() { _ = unix.Close(int(rules)) }()
	for _, path := range writable {
		folder, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: changes, Parent_fd: int32(folder)}
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		if err := errors.Join(errorOf(errno), unix.Close(folder)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0)
	return errorOf(errno)
}

func errorOf(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
