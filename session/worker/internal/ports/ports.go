// Package ports looks at, and connects to, the TCP ports of the Session's own network.
package ports

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	connectTimeout = 100 * time.Millisecond
	// The kernel has no event for a new listener.
	pollInterval = 25 * time.Millisecond
)

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Inspect serves port.inspect.
func Inspect(ctx context.Context, params *eipv1.PortInspectParams) (*eipv1.PortInspectResult, error) {
	return &eipv1.PortInspectResult{Observation: observe(ctx, params.GetTarget())}, ctx.Err()
}

// Wait serves port.wait.
func Wait(ctx context.Context, params *eipv1.PortWaitParams) (*eipv1.PortWaitResult, error) {
	switch {
	case params.GetContext().GetTimeoutMs() == 0:
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "port.wait needs context.timeout_ms")
	case params.GetDesiredStatus() == eipv1.PortStatus_UNKNOWN:
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "desired_status must be listening or not_listening")
	}
	for {
		if seen := observe(ctx, params.GetTarget()); seen.GetStatus() == params.GetDesiredStatus() {
			return &eipv1.PortWaitResult{Observation: seen}, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// observe treats both of a target's addresses alike, as Linux takes a connection
// to 0.0.0.0 to mean loopback.
func observe(ctx context.Context, target *eipv1.PortTarget) *eipv1.PortObservation {
	port := uint16(target.GetPort())
	status := probe(ctx, netip.AddrPortFrom(loopback4, port))
	// A server told "localhost" may have bound ::1 alone.
	if status != eipv1.PortStatus_LISTENING && probe(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port)) == eipv1.PortStatus_LISTENING {
		status = eipv1.PortStatus_LISTENING
	}
	return &eipv1.PortObservation{Target: target, Status: status, ObservedAt: timestamppb.Now()}
}

func probe(ctx context.Context, address netip.AddrPort) eipv1.PortStatus_Enum {
	dialer := net.Dialer{Timeout: connectTimeout}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	switch {
	case err == nil:
		_ = conn.Close()
		return eipv1.PortStatus_LISTENING
	case errors.Is(err, unix.ECONNREFUSED):
		return eipv1.PortStatus_NOT_LISTENING
	default:
		return eipv1.PortStatus_UNKNOWN
	}
}

// Connect returns a non-blocking connection to a port on the loopback.
func Connect(ctx context.Context, port uint16) (*os.File, error) {
	var dialer net.Dialer
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(loopback4, port))
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn6, err6 := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(netip.IPv6Loopback(), port)); err6 == nil {
			conn, err = conn6, nil
		}
	}
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "nothing listens on port %d of the Session's loopback", port)
	case err != nil:
		return nil, cmp.Or[error](ctx.Err(), wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "%v", err))
	}
	defer conn.Close()
	return conn.File()
}
