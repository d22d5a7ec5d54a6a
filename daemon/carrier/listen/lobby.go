package listen

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A stranger is a connection that has not yet shown the credential.
const (
	maxStrangers     = 256
	strangerPatience = 10 * time.Second
)

// A lobby bounds strangers in number and in time. When it is full it drops one
// rather than turn the newcomer away, so that holding connections keeps no Host out.
type lobby struct {
	*net.TCPListener
	patience time.Duration

	mu        sync.Mutex
	strangers []*conn // oldest first
}

func (l *lobby) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	c := &conn{TCPConn: socket, lobby: l, peer: remote.AddrPort().Addr()}
	if dropped := l.enter(c); dropped != nil {
		_ = dropped.Close()
	}
	return c, nil
}

// enter returns the stranger that must make room for c, if any: the oldest of
// the peer that has the most.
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

// Close also drops the strangers, which are owed no last answer.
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
	timer *time.Timer // under the lobby's lock, and nil once it has left
}

func (c *conn) leaveLobby() {
	l := c.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
		l.strangers = slices.DeleteFunc(l.strangers, func(other *conn) bool { return other == c })
	}
}

func (c *conn) Close() error {
	c.leaveLobby()
	return c.TCPConn.Close()
}

func (c *conn) LocalAddr() net.Addr { return localAddr{c.TCPConn.LocalAddr(), c} }

// A localAddr leads from a request back to its connection, through TLS and any server.
type localAddr struct {
	net.Addr
	conn *conn
}
