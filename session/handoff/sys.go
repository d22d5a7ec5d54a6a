package handoff

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newWaker returns nil if the process is out of descriptors.
func newWaker() *Waker {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	w := &Waker{file: os.NewFile(uintptr(fd), "waker")}
	w.raw, _ = w.file.SyscallConn() // fails only for a nil file
	return w
}

// signalEvent writes to an eventfd that is never read: the poller reports every write, and the 64-bit counter cannot fill up.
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
	// O_NONBLOCK has no effect on a regular file or a block device.
	if kind := stat.Mode & unix.S_IFMT; err != nil || flags&unix.O_NONBLOCK == 0 || kind == unix.S_IFREG || kind == unix.S_IFBLK {
		return nil
	}
	return raw
}

// TryRead is read(2) on a non-blocking descriptor, as a [File] does it, for use within a [syscall.RawConn].
func TryRead(fd uintptr, p []byte) (int, error) { return try(unix.SYS_READ, fd, p) }

// TryWrite is the same for write(2).
func TryWrite(fd uintptr, p []byte) (int, error) { return try(unix.SYS_WRITE, fd, p) }

func try(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
