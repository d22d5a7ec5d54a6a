package hostfile

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

const (
	noFollow = windows.O_FILE_FLAG_OPEN_REPARSE_POINT
	// busyPatience is how long another process, such as a virus scanner, may keep a file from being opened or replaced.
	busyPatience, busyPause = 2 * time.Second, 5 * time.Millisecond
)

// patiently tries again while the file may only be busy. Windows denies access to one that is being deleted.
func patiently(try func() error) error {
	for deadline := time.Now().Add(busyPatience); ; time.Sleep(busyPause) {
		err := try()
		isBusy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_DELETE_PENDING)
		if !isBusy || time.Now().After(deadline) {
			return err
		}
	}
}

// beside calls use with the directory of path. Unlike the rest of package os, a Root lets an open file be renamed, replaced and removed.
func beside(path string, use func(directory *os.Root, name string) error) error {
	directory, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer directory.Close()
	return patiently(func() error { return use(directory, filepath.Base(path)) })
}

// OpenFile is os.OpenFile for a file that is renamed or removed while it is open.
func OpenFile(path string, flag int, perm fs.FileMode) (file *os.File, err error) {
	err = beside(path, func(directory *os.Root, name string) (err error) {
		file, err = directory.OpenFile(name, flag, perm)
		return err
	})
	return file, err
}

// ReadFile is os.ReadFile for a file that another process may be replacing.
func ReadFile(path string) (content []byte, err error) {
	err = beside(path, func(directory *os.Root, name string) (err error) {
		content, err = directory.ReadFile(name)
		return err
	})
	return content, err
}

// Rename is os.Rename within one directory, over a file that another process may be reading.
func Rename(old, path string) error {
	return beside(path, func(directory *os.Root, name string) error { return directory.Rename(filepath.Base(old), name) })
}

// SyncDirectory does nothing: NTFS journals names by itself, and flushes no directory.
func SyncDirectory(string) error { return nil }

// lock takes a byte that no file reaches, since Windows bars reads and writes of what is locked.
func lock(file *os.File, waits bool) error {
	flags := uint32(windows.LOCKFILE_EXCLUSIVE_LOCK)
	if !waits {
		flags |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

// Umask is the usual one. Windows has none.
func Umask() uint32 { return 0o022 }
