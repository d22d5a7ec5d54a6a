package client

import (
	"os"

	"golang.org/x/sys/unix"
)

// pipeBytes is the most that Linux gives an ordinary user by default.
const pipeBytes = 1 << 20

// enlargePipe lets whole data frames into a pipe. Where that is refused, transfers are only slower.
func enlargePipe(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, pipeBytes) })
	}
}
