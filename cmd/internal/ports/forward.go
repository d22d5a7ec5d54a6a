package ports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// These are open at once for each port. More wait. Each takes two of the Session's streams.
const (
	maxInward  = 96
	maxOutward = 32
)

// ParsePublished reads PORT, LOCAL:REMOTE or ADDRESS:LOCAL:REMOTE. LOCAL may be 0.
func ParsePublished(text string) (sandbox.Published, error) {
	near, remote := text, text
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		near, remote = text[:i], text[i+1:]
	}
	host, local, err := net.SplitHostPort(near)
	if err != nil {
		local = near
	}
	if host == "localhost" {
		host = ""
	}
	address, err := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), local))
	inside, remoteErr := strconv.ParseUint(remote, 10, 16)
	if err != nil || remoteErr != nil || inside == 0 {
		return sandbox.Published{}, fmt.Errorf("%q is not PORT, LOCAL:REMOTE or ADDRESS:LOCAL:REMOTE, with ports up to 65535", text)
	}
	return sandbox.Published{Address: address, Inside: uint16(inside)}, nil
}

// ParseHostPort reads PORT or INSIDE:PORT.
func ParseHostPort(text string) (sandbox.HostPort, error) {
	first, second, hasBoth := strings.Cut(text, ":")
	if !hasBoth {
		second = first
	}
	inside, insideErr := strconv.ParseUint(first, 10, 16)
	port, err := strconv.ParseUint(second, 10, 16)
	if insideErr != nil || err != nil || inside == 0 || port == 0 {
		return sandbox.HostPort{}, fmt.Errorf("%q is not PORT or INSIDE:PORT, with ports from 1 to 65535", text)
	}
	return sandbox.HostPort{Inside: uint16(inside), Port: uint16(port)}, nil
}

// Listen opens an address of this machine.
func Listen(address netip.AddrPort) (*net.TCPListener, error) {
	network := "tcp"
	if address.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would open every IPv6 address too
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(address))
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = fmt.Errorf("cannot listen on %s: %w", address, errno)
	}
	return listener, err
}

// Forward passes each connection of listener to a port on the Session's loopback, until ctx ends. failed hears of each that cannot be made.
func Forward(ctx context.Context, listener net.Listener, session *client.Session, port uint16, failed func(error)) {
	Accept(ctx, listener, maxInward, func(near net.Conn) {
		if far, err := session.DialPort(ctx, port); err == nil {
			Join(ctx, near, far)
		} else if _ = near.Close(); ctx.Err() == nil {
			failed(err)
		}
	})
}

// IsSessionGone reports whether no later connection can be made either.
func IsSessionGone(err error) bool { return wire.TypeOf(err) == eipv1.ErrorType_NOT_INITIALIZED }

// reverse passes each connection of a Session's listener to one port of this machine's loopback. Nothing that the sandbox sends chooses where.
func reverse(ctx context.Context, listener net.Listener, port uint16) {
	Accept(ctx, listener, maxOutward, func(far net.Conn) {
		for _, host := range []string{"127.0.0.1", "::1"} {
			if near, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(port)))); err == nil {
				Join(ctx, near, far)
				return
			}
		}
		_ = far.Close() // as a server that is down would
	})
}
