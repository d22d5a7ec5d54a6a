package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// DialPort connects to a TCP port on the Session's loopback. ctx bounds only
// that. Like a [net.TCPConn], the connection has a CloseWrite method.
func (s *Session) DialPort(ctx context.Context, port uint16) (net.Conn, error) {
	opened, err := s.PortConnect(ctx, &eipv1.PortConnectParams{Port: uint32(port)})
	if err != nil {
		return nil, err
	}
	return s.connOf(opened.GetStream(), port), nil
}

// DialHost is [Session.DialPort] for any host that the Session's network reaches.
func (s *Session) DialHost(ctx context.Context, host string, port uint16) (net.Conn, error) {
	opened, err := s.PortDial(ctx, &eipv1.PortDialParams{Host: host, Port: uint32(port)})
	if err != nil {
		return nil, err
	}
	return s.connOf(opened.GetStream(), port), nil
}

// Listen listens in the Session until ctx ends, the Listener is closed or the connection is lost. One goroutine at a time may call Accept.
func (s *Session) Listen(ctx context.Context, params *eipv1.PortListenParams) (net.Listener, error) {
	opened, err := s.PortListen(ctx, params)
	if err != nil {
		return nil, err
	}
	stream := s.ReadStream(ctx, opened.GetStream())
	return &portListener{stream, ctx, s, uint16(params.GetPort()), bufio.NewScanner(stream)}, nil
}

type portListener struct {
	io.Closer
	ctx      context.Context
	session  *Session
	port     uint16
	arrivals *bufio.Scanner
}

// Accept fails with [net.ErrClosed] once no more can come.
func (l *portListener) Accept() (net.Conn, error) {
	if !l.arrivals.Scan() {
		return nil, errors.Join(net.ErrClosed, l.arrivals.Err())
	}
	opened, err := l.session.PortAccept(l.ctx, &eipv1.PortAcceptParams{Connection: l.arrivals.Text()})
	if err != nil {
		return nil, err
	}
	return l.session.connOf(opened.GetStream(), 0), nil
}

func (l *portListener) Addr() net.Addr { return loopback(l.port) }

func (s *Session) connOf(stream *eipv1.Stream, port uint16) net.Conn {
	return &portConn{
		port: port,
		in:   s.startHalf(func(ctx context.Context, far net.Conn) error { return s.receive(ctx, stream, far) }),
		out:  s.startHalf(func(ctx context.Context, far net.Conn) error { return s.send(ctx, stream, far) }),
	}
}

// A half is one direction of a connection: a pipe, for its deadlines, with a pump at the far end.
type half struct {
	net.Conn
	*pump
}

func (s *Session) startHalf(move func(context.Context, net.Conn) error) half {
	near, far := net.Pipe()
	return half{near, startPump(s.device.open, func(error) error { return far.Close() }, func(ctx context.Context) error { return move(ctx, far) })}
}

type portConn struct {
	port    uint16
	in, out half
}

func (c *portConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		return n, cmp.Or(c.in.wait(), io.EOF)
	case errors.Is(err, io.ErrClosedPipe):
		return n, net.ErrClosed
	default:
		return n, err
	}
}

func (c *portConn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	if errors.Is(err, io.ErrClosedPipe) {
		err = cmp.Or(c.out.wait(), net.ErrClosed)
	}
	return n, err
}

// CloseWrite tells the server that nothing more will come, and leaves its answer to be read.
func (c *portConn) CloseWrite() error { return c.out.Close() }

// Close gives what was written the grace period to arrive.
func (c *portConn) Close() error {
	_, _ = c.in.Close(), c.out.Close() // a pipe's never fails
	c.in.stop(net.ErrClosed)
	defer time.AfterFunc(grace, func() { c.out.stop(net.ErrClosed) }).Stop()
	_, _ = c.in.wait(), c.out.wait() // as on a socket, only Read and Write tell of failures
	return nil
}

func (*portConn) LocalAddr() net.Addr    { return loopback(0) }
func (c *portConn) RemoteAddr() net.Addr { return loopback(c.port) }

func loopback(port uint16) net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
}

func (c *portConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *portConn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t) // fails once this half has ended, when nothing can block
	return nil
}

func (c *portConn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t) // likewise
	return nil
}
