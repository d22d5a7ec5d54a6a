package overlay

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errMounted = errors.New("another mount is in the way")

// openWithin opens base unless it is a link or a mount point.
func openWithin(dir int, base string, flags uint64) (int, error) {
	fd, err := unix.Openat2(dir, base, &unix.OpenHow{Flags: flags | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV})
	if errors.Is(err, unix.EXDEV) {
		err = errMounted
	}
	return fd, err
}

// remove deletes base and all in it. It leaves mounts, and the directories that
// lead to them, and then returns errMounted.
func remove(ctx context.Context, dir int, base string) error {
	fd, err := openWithin(dir, base, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.Unlinkat(dir, base, 0)
	}
	if unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) == nil {
		return nil
	}
	if stat.Mode&0o700 != 0o700 {
		_ = unix.Chmod(pathOf(fd), stat.Mode&^unix.S_IFMT|0o700) // if this fails and was needed, empty reports the error
	}
	if err := empty(ctx, fd); err != nil {
		return err
	}
	return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
}

// empty removes each entry of dir.
func empty(ctx context.Context, dir int) error {
	entries, err := os.ReadDir(pathOf(dir))
	if err != nil {
		return err
	}
	var mounted error
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := remove(ctx, dir, entry.Name()); errors.Is(err, errMounted) {
			mounted = err
		} else if err != nil {
			return err
		}
	}
	return mounted
}
