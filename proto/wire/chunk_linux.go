package wire

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// mapRing returns nil if there is no memory, which only makes the transfer slower.
func mapRing() []byte {
	ring, err := unix.Mmap(-1, 0, ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil
	}
	_ = unix.Madvise(ring, unix.MADV_HUGEPAGE)
	return ring
}

func unmapRing(ring []byte) { _ = unix.Munmap(ring) }

// lend puts data's pages into w, if that is a pipe, and returns what it could
// not. A Write of that rest either takes it or tells what is wrong.
func lend(w io.Writer, data []byte) (rest []byte) {
	conn, ok := w.(syscall.Conn)
	if !ok {
		return data
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return data
	}
	_ = raw.Write(func(fd uintptr) (done bool) {
		for len(data) > 0 {
			pages := unix.Iovec{Base: &data[0]}
			pages.SetLen(len(data))
			n, err := unix.Vmsplice(int(fd), []unix.Iovec{pages}, unix.SPLICE_F_NONBLOCK)
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
			data = data[n:]
		}
		return true
	})
	return data
}
