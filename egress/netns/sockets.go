package netns

import (
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/internal/layout"
)

func openSockets() ([]*os.File, error) {
	kinds := [layout.SocketCount]struct {
		kind, protocol int
		prepare        func(fd int) error
	}{
		layout.StreamSocket:   {unix.SOCK_STREAM, unix.IPPROTO_TCP, prepareStream},
		layout.DatagramSocket: {unix.SOCK_DGRAM, unix.IPPROTO_UDP, prepareDatagram},
		layout.ReplySocket:    {unix.SOCK_RAW, unix.IPPROTO_RAW, nil},
	}
	var sockets []*os.File
	for _, k := range kinds {
		fd, err := unix.Socket(unix.AF_INET, k.kind|unix.SOCK_CLOEXEC, k.protocol)
		if err == nil {
			sockets = append(sockets, os.NewFile(uintptr(fd), "gateway"))
			if k.prepare != nil {
				err = k.prepare(fd)
			}
		}
		if err != nil {
			for _, socket := range sockets {
				socket.Close()
			}
			return nil, err
		}
	}
	return sockets, nil
}

func prepareStream(fd int) error {
	if err := bindTransparent(fd); err != nil {
		return err
	}
	// This hop is only memory, which a default such as BBR would pace with
	// timers. Reno is in every kernel, and failing to get it costs only speed.
	_ = unix.SetsockoptString(fd, unix.SOL_TCP, unix.TCP_CONGESTION, "reno")
	return unix.Listen(fd, unix.SOMAXCONN)
}

func prepareDatagram(fd int) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1); err != nil {
		return err
	}
	return bindTransparent(fd)
}

// bindTransparent lets fd take, and answer, traffic for any address.
func bindTransparent(fd int) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1); err != nil {
		return err
	}
	return unix.Bind(fd, &unix.SockaddrInet4{Addr: layout.Resolver().As4(), Port: gatewayPort})
}
