package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/egress/internal/packet"
)

// refusalBatch is how many connections, and how many datagrams, one call of Refuse takes at most.
const refusalBatch = 256

// Sockets are those that netns.Capture returned, as the daemon holds them for the times when no gateway serves them.
// It reads no byte from them, and traffic wakes it only during Await.
type Sockets struct {
	files []*os.File
	// poller is an epoll instance, which reports the stream and datagram sockets once for each Await.
	poller *os.File
}

// HoldSockets takes files over, even if it fails.
func HoldSockets(files []*os.File) (*Sockets, error) {
	s := &Sockets{files: files}
	if err := s.openPoller(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sockets) openPoller() error {
	kinds := [layout.SocketCount]int{layout.StreamSocket: unix.SOCK_STREAM, layout.DatagramSocket: unix.SOCK_DGRAM, layout.ReplySocket: unix.SOCK_RAW}
	if len(s.files) != len(kinds) {
		return fmt.Errorf("got %d sockets, not %d", len(s.files), len(kinds))
	}
	for i, want := range kinds {
		if kind, err := unix.GetsockoptInt(s.fd(i), unix.SOL_SOCKET, unix.SO_TYPE); err != nil || kind != want {
			return fmt.Errorf("socket %d is of the wrong kind", i)
		}
	}
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(poller, true) // first, so that NewFile has the runtime poll it
	s.poller = os.NewFile(uintptr(poller), "epoll")
	return cmp.Or(err, s.arm(poller, unix.EPOLL_CTL_ADD))
}

func (s *Sockets) fd(which int) int { return int(s.files[which].Fd()) }

func (s *Sockets) arm(poller, operation int) error {
	once := &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}
	return os.NewSyscallError("epoll_ctl", cmp.Or(
		unix.EpollCtl(poller, operation, s.fd(layout.StreamSocket), once),
		unix.EpollCtl(poller, operation, s.fd(layout.DatagramSocket), once)))
}

// Descriptors returns them in the order in which a gateway takes them. They are valid until Close.
func (s *Sockets) Descriptors() (fds []uintptr) {
	for _, file := range s.files {
		fds = append(fds, file.Fd())
	}
	return fds
}

// Await waits until a connection or a datagram is pending. It returns false after Interrupt.
func (s *Sockets) Await() bool {
	raw, err := s.poller.SyscallConn()
	return err == nil && raw.Read(func(poller uintptr) bool {
		_ = s.arm(int(poller), unix.EPOLL_CTL_MOD) // which allocates nothing, and so cannot fail
		var events [2]unix.EpollEvent
		pending, _ := unix.EpollWait(int(poller), events[:], 0)
		return pending > 0
	}) == nil
}

// Interrupt ends Await, now and in future.
func (s *Sockets) Interrupt() { _ = s.poller.Close() }

// Refuse resets the pending connections and answers the pending datagrams with "port unreachable".
// With no socket at all, commands would wait for their own timeouts.
func (s *Sockets) Refuse() {
	streams := s.fd(layout.StreamSocket)
	_ = unix.SetNonblock(streams, true) // each time, since a gateway shares that flag
	for range refusalBatch {
		conn, _, err := unix.Accept4(streams, unix.SOCK_CLOEXEC)
		if err != nil {
			break
		}
		_ = unix.SetsockoptLinger(conn, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		_ = unix.Close(conn)
	}
	control := make([]byte, packet.ControlBytes)
	for range refusalBatch {
		_, controlSize, _, from, err := unix.Recvmsg(s.fd(layout.DatagramSocket), nil, control, unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		source, isIPv4 := from.(*unix.SockaddrInet4)
		if destination, ok := packet.Destination(control[:controlSize]); ok && isIPv4 {
			refusal := packet.Unreachable(netip.AddrPortFrom(netip.AddrFrom4(source.Addr), uint16(source.Port)), destination)
			_ = unix.Sendto(s.fd(layout.ReplySocket), refusal, unix.MSG_DONTWAIT, &unix.SockaddrInet4{Addr: source.Addr})
		}
	}
}

// Close must not be called during another method but Interrupt.
func (s *Sockets) Close() {
	s.Interrupt()
	for _, file := range s.files {
		_ = file.Close()
	}
}
