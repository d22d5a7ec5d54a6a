package websocket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/framed"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/proto/wsconn"
)

const (
	initializePatience = 30 * time.Second
	pingInterval       = 20 * time.Second
	pongPatience       = 10 * time.Second
	sendPatience       = 10 * time.Second
	// flushPatience is how long the last answers wait for a Host that may have stopped reading.
	flushPatience = time.Second
)

var (
	errHostLeft   = fmt.Errorf("%w: the Host closed it", wsconn.ErrLost)
	errNotReading = fmt.Errorf("%w: the Host has stopped reading", wsconn.ErrLost)
	errNoGreeting = fmt.Errorf("%w: the Host sent no initialize", wsconn.ErrLost)
	errNoPong     = fmt.Errorf("%w: the Host answered no ping", wsconn.ErrLost)
)

// isTransient reports whether dialling again may help. It does not if the Host broke the framing, since it would do so again.
func isTransient(err error) bool {
	return errors.Is(err, wsconn.ErrLost) || errors.Is(err, framed.ErrHandshake)
}

// serve serves one connection. It returns why that ended, and whether the Host sent anything after initialize.
func (c *caller) serve(ctx context.Context, conn *wsconn.Conn, principal audit.Principal) (worked bool, err error) {
	// The connection outlives ctx a little, for the answers that say how operations ended.
	open, end := context.WithCancelCause(context.WithoutCancel(ctx))
	host := &peer{conn: conn, open: open, end: end, inbox: make(chan message)}
	server := framed.NewServer(c.device, host, principal)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer conn.Close()
	helpers.Go(host.receive)
	helpers.Go(func() { host.watch(server) })
	defer context.AfterFunc(ctx, func() {
		_ = c.closeDevice() // Serve reports it
		end(ctx.Err())
	})()

	end(server.Serve())
	flushed := make(chan struct{})
	c.calls.Go(func() {
		defer close(flushed)
		server.Wait()
	})
	err = context.Cause(open)
	stalled := errors.Is(err, errNotReading)
	if !errors.Is(err, wsconn.ErrLost) {
		select {
		case <-flushed:
		case <-time.After(flushPatience):
			stalled = true
		}
	}
	// A Host that has left is owed no answer.
	if stalled && ctx.Err() != nil {
		c.undelivered = server.Undelivered()
	}
	return server.Initialized() && host.delivered > 1, err
}

// A peer is a connection whose reader can be stopped while it is still written
// to, and which ends by itself when the Host falls silent.
type peer struct {
	conn *wsconn.Conn
	// open's cause is the first reason for which the connection ended.
	open context.Context
	end  context.CancelCauseFunc

	inbox     chan message
	delivered int
}

type message struct {
	kind wire.MessageKind
	body *wire.Buffer
}

func (p *peer) receive() {
	for {
		kind, body, err := p.conn.ReadMessage()
		if errors.Is(err, io.EOF) {
			err = errHostLeft
		}
		if err != nil {
			p.end(err)
			return
		}
		select {
		case p.inbox <- message{kind, body}:
		case <-p.open.Done():
			body.Release()
			return
		}
	}
}

func (p *peer) ReadMessage() (wire.MessageKind, *wire.Buffer, error) {
	select {
	case m := <-p.inbox:
		p.delivered++
		return m.kind, m.body, nil
	case <-p.open.Done():
		return 0, nil, context.Cause(p.open)
	}
}

func (p *peer) WriteMessage(kind wire.MessageKind, head, payload []byte) error {
	defer time.AfterFunc(sendPatience, func() { p.giveUp(errNotReading) }).Stop()
	return p.conn.WriteMessage(kind, head, payload)
}

func (p *peer) watch(server *framed.Server) {
	greeting, pings := time.After(initializePatience), time.Tick(pingInterval)
	for p.open.Err() == nil {
		select {
		case <-p.open.Done():
		case <-server.Broken():
			p.giveUp(fmt.Errorf("%w: %w", wsconn.ErrLost, server.Err()))
		case <-greeting:
			if !server.Initialized() {
				p.giveUp(errNoGreeting)
			}
		case <-pings:
			p.ping()
		}
	}
}

func (p *peer) ping() {
	ctx, cancel := context.WithTimeout(p.open, pongPatience)
	defer cancel()
	if p.conn.Ping(ctx) != nil && p.open.Err() == nil {
		p.giveUp(errNoPong)
	}
}

func (p *peer) giveUp(cause error) {
	p.end(cause)
	p.conn.Abort()
}
