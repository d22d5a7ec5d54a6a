package listen

import (
	"net"

	"golang.org/x/sys/unix"
)

// stopPacing switches a loopback socket to Reno. Pacing is useless there, and BBR's timers cost a download a fifth of its rate.
// Reno is in every kernel, and open to every user. Only speed depends on it.
func stopPacing(socket *net.TCPConn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}
