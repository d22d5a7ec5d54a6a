package sharedfile

import (
	"errors"
	"syscall"

	"golang.org/x/sys/windows"
)

const readable, writable = 0, 1

// IsUnread reports whether a write has failed because the pipe's reader is gone.
func IsUnread(err error) bool {
	return errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}

// await is never called: Windows has no O_NONBLOCK.
func (*File) await(int16) error { return syscall.EAGAIN }
