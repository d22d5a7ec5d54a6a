// Package ports carries TCP connections between this machine and a sandbox, over EIP. So it works on every driver, and with no network.
package ports

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// acceptPause is for a failure that passes, such as having no descriptor to spare.
const acceptPause = 100 * time.Millisecond

// Accept serves each connection, with at most so many at once, until ctx ends or the listener does. It closes the listener.
func Accept(ctx context.Context, listener net.Listener, most int, serve func(net.Conn)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for places := make(chan struct{}, most); ctx.Err() == nil; {
		places <- struct{}{}
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			<-places
			time.Sleep(acceptPause)
			continue
		}
		serving.Go(func() {
			defer func() { <-places }()
			serve(conn)
		})
	}
}

// Join passes bytes between a connection of this machine's and one of a Session's until both have ended, or ctx has. It closes them.
func Join(ctx context.Context, near, far io.ReadWriteCloser) {
	defer near.Close()
	defer far.Close()
	cut := func() {
		if socket, ok := near.(*net.TCPConn); ok {
			_ = socket.SetLinger(0) // a reset, so that a part does not pass for the whole
		}
		_, _ = near.Close(), far.Close()
	}
	defer context.AfterFunc(ctx, cut)()

	var upstream sync.WaitGroup
	defer upstream.Wait()
	upstream.Go(func() {
		// A server that has stopped reading may still have an answer on its way.
		if _, isNear := errors.AsType[*net.OpError](pass(far, near)); isNear {
			cut()
		}
	})
	if err := pass(near, far); err != nil {
		cut()
	}
}

func pass(to io.Writer, from io.Reader) error {
	// Bare, a socket cannot take the copy over and pass the other side's errors off as its own.
	if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); err != nil {
		return err
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
