package stdio

import (
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/sharedfile"
	"a13n-sandbox/session/handoff"
)

// Other processes may hold stdin and stdout too, and O_NONBLOCK is common to all
// holders. So nothing here changes that flag on either, or relies on it.

// An input is stdin. A deadline ends a Read that is waiting for the Host.
type input interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

func openInput() input {
	if own := reopenPipe(unix.Stdin, unix.O_RDONLY, "stdin"); own != nil {
		return own
	}
	if watched := watchStdin(); watched != nil {
		return watched
	}
	return os.Stdin // a regular file or the null device, neither of which keeps a reader waiting
}

func openOutput() io.Writer {
	if own := reopenPipe(unix.Stdout, unix.O_WRONLY, "stdout"); own != nil {
		return own
	}
	return sharedfile.Of(os.Stdout)
}

// reopenPipe opens the pipe at fd again, which gives it flags of its own. It returns
// nil for anything else, and for a pipe that cannot be opened, such as another user's.
func reopenPipe(fd, access int, name string) *handoff.File {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE != access || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		return nil
	}
	own, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), access|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return handoff.NewFile(os.NewFile(uintptr(own), name))
}

// A watchedStdin reads only when there is something to read. It waits on an epoll
// descriptor that watches stdin, since the runtime polls only non-blocking files.
type watchedStdin struct{ epoll *os.File }

// watchStdin returns nil if stdin cannot be polled.
func watchStdin() *watchedStdin {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	if unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, unix.Stdin, &unix.EpollEvent{Events: unix.EPOLLIN}) != nil || unix.SetNonblock(epoll, true) != nil {
		unix.Close(epoll)
		return nil
	}
	return &watchedStdin{os.NewFile(uintptr(epoll), "stdin")}
}

func (w *watchedStdin) SetReadDeadline(t time.Time) error { return w.epoll.SetReadDeadline(t) }

func (w *watchedStdin) Read(p []byte) (int, error) {
	raw, err := w.epoll.SyscallConn()
	if err == nil {
		err = raw.Read(func(epoll uintptr) bool {
			var events [1]unix.EpollEvent
			ready, _ := unix.EpollWait(int(epoll), events[:], 0) // with no timeout it is never interrupted
			return ready > 0
		})
	}
	if err != nil {
		return 0, err
	}
	return sharedfile.Of(os.Stdin).Read(p)
}
