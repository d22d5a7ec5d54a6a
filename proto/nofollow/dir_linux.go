package nofollow

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

// EnterOnMount is Enter, and fails with EXDEV for a mount point.
func (d Dir) EnterOnMount(name string) (Dir, error) {
	fd, err := unix.Openat2(int(d), name, &unix.OpenHow{
		Flags:   searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV,
	})
	return Dir(fd), err
}

// Chmod sets the mode of d itself. fchmod would refuse an O_PATH descriptor.
func (d Dir) Chmod(mode uint32) error {
	err := unix.Fchmodat(int(d), ".", mode, 0)
	if errors.Is(err, unix.EACCES) { // even "." needs the right to search
		return unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(d)), mode)
	}
	return err
}
