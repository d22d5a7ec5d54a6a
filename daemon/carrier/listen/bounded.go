package listen

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// These bound the connections that have not yet shown the credential, in number and in time.
const (
	maxUnauthenticated     = 256
	authenticationPatience = 10 * time.Second
)

// maxConnections bounds the authenticated connections. It leaves HTTP as many idle ones as it may have requests in flight.
const maxConnections = 8192

// A boundedListener bounds unauthenticated connections in number and in time.
// At the limit it drops an old one rather than the new one, so that a peer cannot keep a Host out by holding connections open.
type boundedListener struct {
	*net.TCPListener
	patience time.Duration

	mu              sync.Mutex
	unauthenticated []*conn // oldest first
	admitted        int
}

func (l *boundedListener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	c := &conn{TCPConn: socket, listener: l, peer: remote.AddrPort().Addr()}
	if c.peer.IsLoopback() {
		stopPacing(socket)
	}
	if dropped := l.enter(c); dropped != nil {
		_ = dropped.Close()
	}
	return c, nil
}

// enter adds c to l.unauthenticated. If that exceeds the limit, it returns the connection to drop: the oldest of the peer that has the most.
func (l *boundedListener) enter(c *conn) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.timer = time.AfterFunc(l.patience, func() { _ = c.Close() })
	l.unauthenticated = append(l.unauthenticated, c)
	if len(l.unauthenticated) <= maxUnauthenticated {
		return nil
	}
	held := map[netip.Addr]int{}
	for _, other := range l.unauthenticated {
		held[other.peer]++
	}
	return slices.MaxFunc(l.unauthenticated, func(a, b *conn) int { return held[a.peer] - held[b.peer] })
}

// Close also closes the unauthenticated connections, which have no answers pending.
func (l *boundedListener) Close() error {
	err := l.TCPListener.Close()
	l.mu.Lock()
	unauthenticated := slices.Clone(l.unauthenticated)
	l.mu.Unlock()
	for _, c := range unauthenticated {
		_ = c.Close()
	}
	return err
}

type conn struct {
	*net.TCPConn
	listener *boundedListener
	peer     netip.Addr

	// These are under the listener's lock.
	timer    *time.Timer // nil once the connection is authenticated or closed
	admitted bool
}

// admit marks c as authenticated. At maxConnections it fails, and c is closed when its timer fires.
func (c *conn) admit() error {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.timer == nil {
		return nil
	}
	if l.admitted >= maxConnections {
		return ErrFull
	}
	c.stopWaiting()
	c.admitted = true
	l.admitted++
	return nil
}

// stopWaiting stops c's timer, and removes c from the unauthenticated connections. It needs the listener's lock.
func (c *conn) stopWaiting() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
		c.listener.unauthenticated = slices.DeleteFunc(c.listener.unauthenticated, func(other *conn) bool { return other == c })
	}
}

func (c *conn) Close() error {
	c.listener.mu.Lock()
	if c.stopWaiting(); c.admitted {
		c.admitted = false
		c.listener.admitted--
	}
	c.listener.mu.Unlock()
	return c.TCPConn.Close()
}

func (c *conn) LocalAddr() net.Addr { return localAddr{c.TCPConn.LocalAddr(), c} }

// A localAddr is a LocalAddr that carries its connection, so that Authenticate can find that from a request, through TLS and any server.
type localAddr struct {
	net.Addr
	conn *conn
}
