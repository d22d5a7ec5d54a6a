package handoff

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newBell returns nil if the process is out of descriptors.
func newBell() *Bell {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	b := &Bell{file: os.NewFile(uintptr(fd), "bell")}
	b.raw, _ = b.file.SyscallConn() // fails only for a nil file
	return b
}

// signalEvent adds to a count that nobody reads: the poller hears of every write, and 64 bits do not run out.
func signalEvent(fd uintptr) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func neverBlocking(file *os.File) syscall.RawConn {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil
	}
	var (
		flags int
		stat  unix.Stat_t
	)
	_ = raw.Control(func(fd uintptr) {
		if unix.Fstat(int(fd), &stat) == nil {
			flags, err = unix.FcntlInt(fd, unix.F_GETFL, 0)
		}
	})
	// O_NONBLOCK means nothing to a disk.
	if kind := stat.Mode & unix.S_IFMT; err != nil || flags&unix.O_NONBLOCK == 0 || kind == unix.S_IFREG || kind == unix.S_IFBLK {
		return nil
	}
	return raw
}

func read(raw syscall.RawConn, p []byte) int  { return move(raw.Read, unix.SYS_READ, p) }
func write(raw syscall.RawConn, p []byte) int { return move(raw.Write, unix.SYS_WRITE, p) }

// move waits until the file is ready, and returns how many bytes one call then moved: none, if it failed.
func move(whenReady func(func(fd uintptr) bool) error, call uintptr, p []byte) (n int) {
	_ = whenReady(func(fd uintptr) bool {
		moved, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		if errno == 0 {
			n = int(moved)
		}
		return errno != unix.EAGAIN
	})
	return n
}
