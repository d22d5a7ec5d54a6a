package listen

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"a13n-sandbox/daemon/audit"
)

// A UserAddr is a peer's address, with the account that the kernel says it has.
type UserAddr struct {
	net.Addr
	Principal audit.Principal
}

// NamingUsers makes a UserAddr the RemoteAddr of each connection that a Unix listener accepts.
// Past maxConnections, it closes the new ones.
func NamingUsers(listener net.Listener, carrier string) net.Listener {
	return &userListener{Listener: listener, carrier: carrier}
}

type userListener struct {
	net.Listener
	carrier string
	open    atomic.Int64
}

func (l *userListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		socket := accepted.(*net.UnixConn)
		if uid, err := userOf(socket); err == nil && l.open.Load() < maxConnections {
			l.open.Add(1)
			return &userConn{socket, UserAddr{socket.RemoteAddr(), audit.User(l.carrier, uid)}, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		_ = socket.Close()
	}
}

func userOf(socket *net.UnixConn) (uid uint32, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var peer *unix.Ucred
		if peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			uid = peer.Uid
		}
	})
	return uid, errors.Join(controlErr, err)
}

type userConn struct {
	*net.UnixConn
	remote UserAddr
	leave  func()
}

func (c *userConn) RemoteAddr() net.Addr { return c.remote }

func (c *userConn) Close() error {
	c.leave()
	return c.UnixConn.Close()
}
