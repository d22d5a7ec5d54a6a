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
	maxStrangers     = 256
	strangerPatience = 10 * time.Second
)

// maxConnections bounds the authenticated connections. It leaves HTTP as many idle ones as it may have requests in flight.
const maxConnections = 8192

// A boundedListener bounds unauthenticated connections in number and in time.
// At the limit it drops an old one rather than the new one, so that a peer cannot keep a Host out by holding connections open.
type lobby struct {
	*net.TCPListener
	patience time.Duration

	mu        sync.Mutex
	strangers []*conn // oldest first
	admitted  int
}

func (l *lobby) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	c := &conn{TCPConn: socket, lobby: l, peer: remote.AddrPort().Addr()}
	if c.peer.IsLoopback() {
		stopPacing(socket)
	}
	if dropped := l.enter(c); dropped != nil {
		_ = dropped.Close()
	}
	return c, nil
}

// enter adds c to l.unauthenticated. If that exceeds the limit, it returns the connection to drop: the oldest of the peer that has the most.
func (l *lobby) enter(c *conn) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.timer = time.AfterFunc(l.patience, func() { _ = c.Close() })
	l.strangers = append(l.strangers, c)
	if len(l.strangers) <= maxStrangers {
		return nil
	}
	held := map[netip.Addr]int{}
	for _, stranger := range l.strangers {
		held[stranger.peer]++
	}
	return slices.MaxFunc(l.strangers, func(a, b *conn) int { return held[a.peer] - held[b.peer] })
}

// Close also closes the unauthenticated connections, which have no answers pending.
func (l *lobby) Close() error {
	err := l.TCPListener.Close()
	l.mu.Lock()
	strangers := slices.Clone(l.strangers)
	l.mu.Unlock()
	for _, c := range strangers {
		_ = c.Close()
	}
	return err
}

type conn struct {
	*net.TCPConn
	lobby *lobby
	peer  netip.Addr

	// These are under the listener's lock.
	timer    *time.Timer // nil once the connection is authenticated or closed
	admitted bool
}

// admit marks c as authenticated. At maxConnections it fails, and c is closed when its timer fires.
func (c *conn) admit() error {
	l := c.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.timer == nil {
		return nil
	}
	if l.admitted >= maxConnections {
		return ErrFull
	}
	c.leaveLobby()
	c.admitted = true
	l.admitted++
	return nil
}

// stopWaiting stops c's timer, and removes c from the unauthenticated connections. It needs the listener's lock.
func (c *conn) leaveLobby() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
		c.lobby.strangers = slices.DeleteFunc(c.lobby.strangers, func(other *conn) bool { return other == c })
	}
}

func (c *conn) Close() error {
	c.lobby.mu.Lock()
	if c.leaveLobby(); c.admitted {
		c.admitted = false
		c.lobby.admitted--
	}
	c.lobby.mu.Unlock()
	return c.TCPConn.Close()
}

func (c *conn) LocalAddr() net.Addr { return localAddr{c.TCPConn.LocalAddr(), c} }

// A localAddr is a LocalAddr that carries its connection, so that Authenticate can find that from a request, through TLS and any server.
type localAddr struct {
	net.Addr
	conn *conn
}
