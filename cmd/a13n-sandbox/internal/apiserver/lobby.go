package apiserver

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// A lobby has the connections on which no admitted request is under way. A full line loses its oldest,
// so a client that only holds connections keeps no new one out. It is safe for concurrent use.
type lobby struct {
	// most is the length of each line.
	most int

	mu    sync.Mutex
	seats map[net.Conn]*seat
	// known have shown a key or a token, and so outlast any number of anonymous.
	known, anonymous list.List
}

// A seat is a connection's place in a line. Both fields are nil while it has a request under way.
type seat struct {
	line  *list.List
	place *list.Element
}

func (s *seat) vacate() {
	if s != nil && s.line != nil {
		s.line.Remove(s.place)
		*s = seat{}
	}
}

type connKey struct{}

// arrive is the HTTP server's ConnContext.
func (l *lobby) arrive(ctx context.Context, conn net.Conn) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seats[conn] = new(seat)
	l.join(conn, &l.anonymous)
	return context.WithValue(ctx, connKey{}, conn)
}

// follow is the HTTP server's ConnState.
func (l *lobby) follow(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.forget(conn)
	}
}

// callOut keeps r's connection open until sendBack is called.
func (l *lobby) callOut(r *http.Request, isKnown bool) (sendBack func()) {
	conn, line := r.Context().Value(connKey{}).(net.Conn), &l.anonymous
	if isKnown {
		line = &l.known
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seats[conn].vacate()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.join(conn, line)
	}
}

func (l *lobby) join(conn net.Conn, line *list.List) {
	if s := l.seats[conn]; s != nil {
		*s = seat{line, line.PushBack(conn)}
	}
	if line.Len() > l.most {
		oldest := line.Front().Value.(net.Conn)
		l.forget(oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // its own Close would wait for the client
		}
		_ = oldest.Close() // the client may have
	}
}

func (l *lobby) forget(conn net.Conn) {
	l.seats[conn].vacate()
	delete(l.seats, conn)
}
