package tartree

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

// NewMountTarget takes over the directory fd. The Target enters no other mount.
func NewMountTarget(fd int) (*Target, error) { return newTarget(fd, true) }

func openDirectory(dir int, base string, sameMount bool) (int, error) {
	if !sameMount {
		return openAt(dir, base, searchOnly|unix.O_DIRECTORY, 0)
	}
	return unix.Openat2(dir, base, &unix.OpenHow{
		Flags:   searchOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV,
	})
}

// chmodDirectory stands in for fchmod, which refuses an O_PATH descriptor.
func chmodDirectory(fd int, mode uint32) error {
	err := unix.Fchmodat(fd, ".", mode, 0)
	if errors.Is(err, unix.EACCES) { // even "." needs the right to search
		return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
	}
	return err
}
