//go:build linux

package native

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// windowBytes is enough for a local socket, and bounds what a stream that is not read holds in memory.
const windowBytes = 512 << 10

var errStopped = errors.New("it has stopped, or was replaced")

// dial fails with errStopped if no daemon is there.
func (g generation) dial(ctx context.Context, r record) (*sandbox.Link, error) {
	link, err := g.greet(ctx, r.ID)
	if ctx.Err() == nil && (isAbsent(err) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, client.ErrDisconnected)) {
		err = errStopped
	}
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", r.Name, err)
	}
	return link, nil
}

func (g generation) connect(ctx context.Context) (conn net.Conn, err error) {
	err = g.atSocket(func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

func (g generation) greet(ctx context.Context, id string) (*sandbox.Link, error) {
	lost := make(chan struct{})
	conn := &watchedConn{lose: sync.OnceFunc(func() { close(lost) })}
	var err error
	if conn.Conn, err = g.connect(ctx); err != nil {
		return nil, err
	}
	// gRPC would dial again, but only a new look at the sandbox tells where.
	unused := make(chan net.Conn, 1)
	unused <- conn
	dialer := func(context.Context) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return nil, errors.New("the sandbox has stopped, or was replaced")
		}
	}
	device, err := client.Dial(ctx, client.Endpoint{Dialer: dialer, WindowBytes: windowBytes}, client.Options{ExpectedDeviceID: id})
	if err != nil {
		_ = conn.Close() // gRPC may have
		return nil, err
	}
	return &sandbox.Link{Device: device, Lost: lost, Close: func() {
		_, _ = device.Close(), conn.Close() // nothing is in doubt: each call has had its own answer
	}}, nil
}

// A watchedConn tells when it is closed, as gRPC does to one that has failed.
type watchedConn struct {
	net.Conn
	lose func()
}

func (c *watchedConn) Close() error {
	defer c.lose()
	return c.Conn.Close()
}
