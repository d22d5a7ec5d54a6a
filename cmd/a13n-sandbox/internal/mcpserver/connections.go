package mcpserver

import (
	"context"
	"errors"
	"io"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// connections is the only way to a named sandbox, and keeps one connection to each.
// A connection leads to one container for good, so the policy is asked once for it.
type connections struct {
	policy *policy
	// changing is taken to connect to a sandbox, and to change it as a whole.
	changing turns

	mu   sync.Mutex
	open map[string]*box.Connection
	// watching has a goroutine for each connection, which closes it once it is lost.
	watching sync.WaitGroup
}

func newConnections(p *policy) *connections {
	return &connections{policy: p, open: map[string]*box.Connection{}}
}

// with does work on a sandbox that the policy admits, while no other call changes it.
func (c *connections) with(ctx context.Context, name string, progress io.Writer, work func(*box.Sandbox) error) error {
	release, err := c.changing.take(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	sandbox, err := c.find(ctx, name, progress)
	if err != nil {
		return err
	}
	return work(sandbox)
}

// delete removes a sandbox that the policy admits, even one that cannot be used.
func (c *connections) delete(ctx context.Context, name string) error {
	release, err := c.changing.take(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	sandbox, err := c.lookup(ctx, name, io.Discard)
	if err != nil {
		return err
	}
	return sandbox.Delete(ctx)
}

func (c *connections) find(ctx context.Context, name string, progress io.Writer) (*box.Sandbox, error) {
	sandbox, err := c.lookup(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	return sandbox, sandbox.Err
}

func (c *connections) lookup(ctx context.Context, name string, progress io.Writer) (*box.Sandbox, error) {
	manager, err := box.Open(progress)
	if err != nil {
		return nil, err
	}
	sandbox, err := manager.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	return sandbox, c.policy.admit(sandbox)
}

// session returns a Session that has just answered. It is that question which is asked again
// of a sandbox that was restarted or replaced, and never the caller's, which could then run twice.
func (c *connections) session(ctx context.Context, name string) (*client.Session, error) {
	tried := c.current(name)
	if tried != nil && answers(ctx, tried.Session) {
		return tried.Session, nil
	}
	release, err := c.changing.take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	if made := c.current(name); made != nil && made != tried {
		return made.Session, nil
	}
	c.drop(name, tried)
	sandbox, err := c.find(ctx, name, io.Discard)
	if err != nil {
		return nil, err
	}
	made, err := sandbox.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[name] = made
	c.watching.Go(func() {
		<-made.Lost()
		c.drop(name, made)
	})
	return made.Session, nil
}

// answers gives a Session the benefit of any doubt, since jobs may hang on its connection.
func answers(ctx context.Context, session *client.Session) bool {
	_, err := session.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{})
	kind := wire.TypeOf(err)
	return !errors.Is(err, client.ErrDisconnected) && kind != eipv1.ErrorType_NOT_INITIALIZED && kind != eipv1.ErrorType_CONFLICT
}

func (c *connections) current(name string) *box.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[name]
}

// drop closes a connection, unless another call has.
func (c *connections) drop(name string, connection *box.Connection) {
	c.mu.Lock()
	isOpen := connection != nil && c.open[name] == connection
	if isOpen {
		delete(c.open, name)
	}
	c.mu.Unlock()
	if isOpen {
		connection.Close()
	}
}

// close returns once every connection has ended. No other call may be under way.
func (c *connections) close() {
	c.mu.Lock()
	for name, connection := range c.open {
		c.watching.Go(func() { c.drop(name, connection) })
	}
	c.mu.Unlock()
	c.watching.Wait()
}
