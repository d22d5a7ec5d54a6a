package files

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// uninterrupted repeats a call that fails with EINTR, which FUSE and network file systems can return even under SA_RESTART.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func stat(path string) (*unix.Stat_t, error) {
	var status unix.Stat_t
	return &status, uninterrupted(func() error { return unix.Stat(path, &status) })
}

func lstat(path string) (*unix.Stat_t, error) {
	var status unix.Stat_t
	return &status, uninterrupted(func() error { return unix.Lstat(path, &status) })
}

func fstat(file *os.File) (*unix.Stat_t, error) {
	var status unix.Stat_t
	return &status, uninterrupted(func() error { return unix.Fstat(fd(file), &status) })
}

func openAt(dir int, name string, flags int, perm uint32) (*os.File, error) {
	var descriptor int
	err := uninterrupted(func() (err error) {
		descriptor, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, perm)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// openParent returns a handle on the directory of path, which need not be readable.
func openParent(path string) (*os.File, error) {
	return openAt(unix.AT_FDCWD, filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
}

func unlinkAt(dir *os.File, name string, flags int) error {
	return uninterrupted(func() error { return unix.Unlinkat(fd(dir), name, flags) })
}

// rename moves name, in the directory dir, to path.
func rename(dir int, name, path string, replace bool) error {
	if !replace {
		err := uninterrupted(func() error { return unix.Renameat2(dir, name, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE) })
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
			return err
		}
		// NFS and some FUSE file systems lack the flag, so there we can only look first.
		if _, err := lstat(path); err == nil {
			return unix.EEXIST
		}
	}
	return uninterrupted(func() error { return unix.Renameat(dir, name, unix.AT_FDCWD, path) })
}

// syncParent makes the entry at path durable, where the directory lets us.
func syncParent(path string) error {
	dir, err := openAt(unix.AT_FDCWD, filepath.Dir(path), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err == nil {
		defer release(dir)
		err = dir.Sync()
	}
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// isMountPoint reports false on kernels before 5.8, which cannot tell.
func isMountPoint(dir int, name string) bool {
	var status unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &status)
	return err == nil && status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func sameInode(a, b *unix.Stat_t) bool { return a.Dev == b.Dev && a.Ino == b.Ino }

func isDirectory(status *unix.Stat_t) bool { return status.Mode&unix.S_IFMT == unix.S_IFDIR }

func fd(file *os.File) int { return int(file.Fd()) }

// release closes file, which may be nil or closed, and ignores the error. It is for files that have no unsaved data.
func release(file *os.File) { _ = file.Close() }
