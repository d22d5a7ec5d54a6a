package ports

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// maxArrivals bounds the accepted connections that wait for a Host, for each listener. Further ones wait in the kernel.
	maxArrivals = 64
	// maxArrivalWait is how long a connection waits for a Host before it is closed.
	maxArrivalWait = 30 * time.Second
)

// A filer is a connection that can be passed on.
type filer interface {
	net.Conn
	File() (*os.File, error)
}

// Dial returns a non-blocking connection to any host.
func Dial(ctx context.Context, host string, port uint16) (*os.File, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(port))))
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "%v", err))
	}
	defer conn.Close()
	return conn.(filer).File()
}

// Listen returns the sockets of one port.listen. A port is on both loopbacks, since a client that is told "localhost" may try either.
func Listen(params *eipv1.PortListenParams) ([]net.Listener, error) {
	path, port := params.GetPath(), uint16(params.GetPort())
	if (path == "") == (port == 0) {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "port.listen takes either a port or a path")
	} else if path != "" {
		listener, err := net.Listen("unix", path)
		if err != nil {
			return nil, listenError(strconv.Quote(path), err)
		} else if err := os.Chmod(path, 0o600); err != nil {
			return nil, errors.Join(listenError(strconv.Quote(path), err), listener.Close())
		}
		return []net.Listener{listener}, nil
	}
	first, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4, port)))
	if err != nil {
		return nil, listenError(fmt.Sprint("port ", port), err)
	}
	if second, err := net.ListenTCP("tcp6", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.IPv6Loopback(), port))); err == nil {
		return []net.Listener{first, second}, nil
	}
	return []net.Listener{first}, nil
}

func listenError(where string, err error) error {
	kind := eipv1.ErrorType_DENIED
	errno, isErrno := errors.AsType[unix.Errno](err)
	if errno == unix.EADDRINUSE {
		kind = eipv1.ErrorType_CONFLICT
	}
	if isErrno {
		err = errno
	}
	return wire.Errorf(kind, "cannot listen on %s in the sandbox: %v", where, err)
}

// Arrivals are the connections that no Host has taken yet. The zero value has none, and is safe for concurrent use.
type Arrivals struct{ byName sync.Map }

// Announce accepts connections and writes a name for each to to, until ctx ends or a write fails.
// It then closes the listeners, and the connections that no Host has taken.
func (a *Arrivals) Announce(ctx context.Context, listeners []net.Listener, to io.Writer) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	places := make(chan struct{}, maxArrivals)
	var working sync.WaitGroup
	for _, listener := range listeners {
		working.Go(func() {
			for {
				places <- struct{}{}
				conn, err := listener.Accept()
				if err != nil {
					<-places
					fail(err)
					return
				}
				name, taken := rand.Text(), make(chan filer)
				a.byName.Store(name, taken)
				working.Go(func() {
					defer func() { <-places }()
					offer(ctx, conn.(filer), taken)
					a.byName.Delete(name)
					close(taken)
				})
				if _, err := io.WriteString(to, name+"\n"); err != nil {
					fail(err)
				}
			}
		})
	}
	<-ctx.Done()
	for _, listener := range listeners {
		_ = listener.Close() // nothing is lost with it
	}
	working.Wait()
	return context.Cause(ctx)
}

func offer(ctx context.Context, conn filer, taken chan<- filer) {
	select {
	case taken <- conn:
		return
	case <-ctx.Done():
	case <-time.After(maxArrivalWait):
	}
	_ = conn.Close() // nothing was written
}

// Take returns the connection of that name, non-blocking.
func (a *Arrivals) Take(name string) (*os.File, error) {
	if taken, found := a.byName.Load(name); found {
		if conn, waits := <-taken.(chan filer); waits {
			defer conn.Close()
			return conn.File()
		}
	}
	return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such connection waits")
}
