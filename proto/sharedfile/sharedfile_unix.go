//go:build unix

package sharedfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const readable, writable = unix.POLLIN, unix.POLLOUT

// IsUnread reports whether a write has failed because the pipe's reader is gone.
func IsUnread(err error) bool { return errors.Is(err, unix.EPIPE) }

// await also returns when the other end closes, which the next read or write reports.
func (f *File) await(event int16) error {
	raw, err := f.file.SyscallConn()
	if err != nil {
		return err
	}
	var pollErr error
	err = raw.Control(func(fd uintptr) { _, pollErr = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1) })
	if err == nil && !errors.Is(pollErr, unix.EINTR) {
		return os.NewSyscallError("poll", pollErr)
	}
	return err
}
