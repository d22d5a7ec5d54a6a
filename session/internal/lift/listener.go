package lift

import (
	"cmp"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A notification is a struct seccomp_notif.
type notification struct {
	ID         uint64
	PID, _     uint32
	Call, Arch uint32
	_          uint64
	Arguments  [6]uint64
}

// A response is a struct seccomp_notif_resp.
type response struct {
	ID    uint64
	_     int64
	Error int32
	Flags uint32
}

// A listener receives the calls that a seccomp filter has blocked.
type listener struct {
	file *os.File
	fd   int
	// events is an epoll instance that has only fd. Go's poller cannot have fd itself: it stops
	// waiting for a descriptor that reports EPOLLERR, as this one does if a signal interrupts its poll.
	events *os.File
}

// newListener owns file, also if it fails.
func newListener(file *os.File) (*listener, error) {
	l := &listener{file: file, fd: int(file.Fd())}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_create1", err), file.Close())
	}
	err = cmp.Or(unix.SetNonblock(epoll, true), unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, l.fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
	if l.events = os.NewFile(uintptr(epoll), "renames"); err != nil {
		l.close()
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	// From Linux 6.6 on, this hands the processor straight back to the caller.
	_ = unix.IoctlSetInt(l.fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return l, nil
}

func (l *listener) close() {
	_ = l.events.Close()
	_ = l.file.Close()
}

// each calls handle for every call, until no process is left under the filter.
func (l *listener) each(handle func(notification)) error {
	events, err := l.events.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = events.Read(func(epoll uintptr) (isDone bool) {
		for {
			// Receiving would block if there were nothing, whatever the descriptor's flags.
			var ready [1]unix.EpollEvent
			switch count, err := unix.EpollWait(int(epoll), ready[:], 0); {
			case err != nil && !errors.Is(err, unix.EINTR):
				failure = os.NewSyscallError("epoll_wait", err)
				return true
			case count == 0:
				return false
			case ready[0].Events&unix.EPOLLHUP != 0:
				return true
			case ready[0].Events&unix.EPOLLIN != 0:
				var n notification
				if err := l.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err == nil {
					handle(n)
				} else if !errors.Is(err, unix.ENOENT) { // ENOENT: a signal has interrupted the call
					failure = os.NewSyscallError("ioctl", err)
					return true
				}
			}
		}
	})
	return cmp.Or(err, failure)
}

// isPending reports whether the caller still waits for its answer.
func (l *listener) isPending(n notification) bool {
	return l.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.ID)) == nil
}

// answer fails the call with errno, or lets the kernel carry it out if that is zero.
func (l *listener) answer(n notification, errno unix.Errno) {
	r := response{ID: n.ID, Error: -int32(errno)}
	if errno == 0 {
		r.Flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = l.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // the caller may have died
}

func (l *listener) control(request uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
