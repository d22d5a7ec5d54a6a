package mcpserver

import (
	"context"
	"errors"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// connections is the only way to a named sandbox, and keeps one connection to each.
// A connection leads to one daemon for good, so the policy is asked once for it.
type connections struct {
	policy *policy
	// connecting is by sandbox.
	connecting turns

	mu   sync.Mutex
	open map[string]*sandbox.Connection
	// watching has a goroutine for each connection, which closes it once it is lost.
	watching sync.WaitGroup
}

func newConnections(p *policy) *connections {
	return &connections{policy: p, open: map[string]*sandbox.Connection{}}
}

func (c *connections) find(ctx context.Context, name string) (*sandbox.Sandbox, error) {
	found, err := c.lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	return found, found.Err
}

// lookup returns a sandbox that the policy admits, even one that cannot be used.
func (c *connections) lookup(ctx context.Context, name string) (*sandbox.Sandbox, error) {
	manager, err := drivers.Open()
	if err != nil {
		return nil, err
	}
	found, err := manager.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	return found, c.policy.admit(found)
}

func (c *connections) session(ctx context.Context, name string) (*client.Session, error) {
	connection, err := c.connect(ctx, name)
	if err != nil {
		return nil, err
	}
	return connection.Session, nil
}

// connect returns a connection whose Session has just answered. It is that question which is asked again
// of a sandbox that was restarted or replaced, and never the caller's, which could then run twice.
func (c *connections) connect(ctx context.Context, name string) (*sandbox.Connection, error) {
	tried := c.current(name)
	if tried != nil && answers(ctx, tried.Session) {
		return tried, nil
	}
	release, err := c.connecting.take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	if made := c.current(name); made != nil && made != tried {
		return made, nil
	}
	c.drop(name, tried)
	found, err := c.find(ctx, name)
	if err != nil {
		return nil, err
	}
	made, err := found.Connect(ctx, sandbox.Use{})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[name] = made
	c.watching.Go(func() {
		<-made.Lost
		c.drop(name, made)
	})
	return made, nil
}

// answers gives a Session the benefit of any doubt, since jobs may hang on its connection.
func answers(ctx context.Context, session *client.Session) bool {
	_, err := session.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{})
	kind := wire.TypeOf(err)
	return !errors.Is(err, client.ErrDisconnected) && kind != eipv1.ErrorType_NOT_INITIALIZED && kind != eipv1.ErrorType_CONFLICT
}

func (c *connections) current(name string) *sandbox.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[name]
}

// drop closes a connection, unless another call has.
func (c *connections) drop(name string, connection *sandbox.Connection) {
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
