package apiserver

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// idleConns has the connections on which no admitted request is under way. A full queue closes its oldest,
// so a client that only holds connections keeps no new one out. It is safe for concurrent use.
type idleConns struct {
	// most is the length of each queue.
	most int

	mu        sync.Mutex
	positions map[net.Conn]*position
	// known have shown a key or a token, and so outlast any number of anonymous.
	known, anonymous list.List
}

// A position is a connection's place in a queue. Both fields are nil while it has a request under way.
type position struct {
	queue   *list.List
	element *list.Element
}

func (p *position) leave() {
	if p != nil && p.queue != nil {
		p.queue.Remove(p.element)
		*p = position{}
	}
}

type connKey struct{}

// add is the HTTP server's ConnContext.
func (c *idleConns) add(ctx context.Context, conn net.Conn) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.positions[conn] = new(position)
	c.enqueue(conn, &c.anonymous)
	return context.WithValue(ctx, connKey{}, conn)
}

// follow is the HTTP server's ConnState.
func (c *idleConns) follow(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.forget(conn)
	}
}

// markBusy keeps r's connection open until markIdle is called.
func (c *idleConns) markBusy(r *http.Request, isKnown bool) (markIdle func()) {
	conn, queue := r.Context().Value(connKey{}).(net.Conn), &c.anonymous
	if isKnown {
		queue = &c.known
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.positions[conn].leave()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.enqueue(conn, queue)
	}
}

func (c *idleConns) enqueue(conn net.Conn, queue *list.List) {
	if p := c.positions[conn]; p != nil {
		*p = position{queue, queue.PushBack(conn)}
	}
	if queue.Len() > c.most {
		oldest := queue.Front().Value.(net.Conn)
		c.forget(oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // its own Close would wait for the client
		}
		_ = oldest.Close() // the client may have closed it
	}
}

func (c *idleConns) forget(conn net.Conn) {
	c.positions[conn].leave()
	delete(c.positions, conn)
}
