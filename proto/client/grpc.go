package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/grpcwire"
	"a13n-sandbox/proto/wire"
)

// uploadMessageBytes keeps several messages on their way, so that both ends hash at once.
const uploadMessageBytes = 256 << 10

// attachOverhead is room for the tag and length of a request's data.
const attachOverhead = 8

// overGRPC is the transport whose messages are the schema's own.
type overGRPC struct {
	conn     *grpc.ClientConn
	closing  func() error
	token    string
	security *watchedCredentials
}

func dialGRPC(ctx context.Context, address *url.URL, endpoint Endpoint, options Options) (*Device, error) {
	if cmp.Or(options.Version, wire.Newest.Version) != wire.Newest.Version {
		return nil, fmt.Errorf("gRPC speaks only EIP %s: leave Options.Version unspecified", wire.Newest.ProtocolVersion())
	}
	options.Version, options.Extensions = wire.Newest.Version, true

	g := &overGRPC{token: endpoint.Token, security: &watchedCredentials{TransportCredentials: insecure.NewCredentials()}}
	target, port, dial := cmp.Or(address.Hostname(), "localhost"), "80", endpoint.Dialer
	if usesTLS(address) {
		g.security.TransportCredentials, port = credentials.NewTLS(endpoint.TLS), "443"
	}
	if address.Scheme == "unix" && dial == nil {
		dial = func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", address.Path)
		}
	}
	settings := []grpc.DialOption{
		grpc.WithTransportCredentials(g.security),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		// Without pings, a call would wait hours on a link that has gone silent.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: connectPatience}),
		grpc.WithConnectParams(grpc.ConnectParams{
			// Calls fail at once during a pause, so the first ones are short.
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: connectPatience,
		}),
	}
	if window := endpoint.WindowBytes; window > 0 {
		settings = append(settings, grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(16<<20))
	}
	if dial != nil {
		settings = append(settings, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
	} else if !usesTLS(address) {
		settings = append(settings, grpc.WithNoProxy()) // a proxy would see the token
	}
	var err error
	if g.conn, err = grpc.NewClient("passthrough:///"+url.PathEscape(net.JoinHostPort(target, cmp.Or(address.Port(), port))), settings...); err != nil {
		return nil, err
	}
	g.closing = sync.OnceValue(g.conn.Close)
	return newDevice(ctx, g, options)
}

// watchedCredentials keep the latest handshake's error, of which gRPC passes on only the text.
type watchedCredentials struct {
	credentials.TransportCredentials
	latest atomic.Pointer[error]
}

func (c *watchedCredentials) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ClientHandshake(ctx, authority, raw)
	c.latest.Store(&err)
	return conn, info, err
}

func (g *overGRPC) close() error { return g.closing() }

// addressed replaces any metadata of the caller's, which was meant for someone else.
func (g *overGRPC) addressed(ctx context.Context, to route) context.Context {
	md := metadata.MD{}
	if g.token != "" {
		md.Set(grpcwire.AuthorizationKey, "Bearer "+g.token)
	}
	if to.session != "" {
		md.Set(grpcwire.SessionKey, to.session)
	}
	if to.ownerEpoch != 0 {
		md.Set(grpcwire.OwnerEpochKey, strconv.FormatUint(to.ownerEpoch, 10))
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// explain turns gRPC's error into one of this package's.
func (g *overGRPC) explain(ctx context.Context, err error) error {
	if err = grpcwire.FromStatus(err); err == nil || wire.TypeOf(err) != eipv1.ErrorType_UNSPECIFIED {
		return err
	}
	switch failure, handshake := status.Convert(err), g.security.latest.Load(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case failure.Code() == codes.DeadlineExceeded:
		return context.DeadlineExceeded // the daemon's clock got there first
	case failure.Code() == codes.Unauthenticated:
		return errUnauthorized(g.token)
	case failure.Code() == codes.Unavailable && handshake != nil && *handshake != nil:
		return errConnection(*handshake)
	case failure.Code() == codes.Unavailable, failure.Code() == codes.Canceled, failure.Code() == codes.Internal:
		return errConnection(errors.New(failure.Message()))
	case strings.Contains(failure.Message(), "HTTP status code received from server: 3"): // gRPC keeps only this text
		return fmt.Errorf("no redirect is followed, so give the daemon's own URL: %s", failure.Message())
	default:
		return fmt.Errorf("gRPC refused the call: %w", err)
	}
}

func (g *overGRPC) call(ctx context.Context, to route, params, result proto.Message) error {
	if err := to.checkSize(proto.Size(params)); err != nil {
		return err
	}
	limit := min(max(maxMessageBytes, to.limits.GetMaxResponseBytes()), math.MaxInt32)
	err := g.conn.Invoke(g.addressed(ctx, to), wire.MethodOf(params).Path, params, result, grpc.MaxCallRecvMsgSize(int(limit)))
	if status.Code(err) == codes.Internal {
		if err := checkUTF8(params); err != nil {
			return err
		}
	}
	return g.explain(ctx, err)
}

// attach runs move on a stream that is attached to handle, and resets the transfer if that fails.
func (g *overGRPC) attach(ctx context.Context, to route, handle string, move func(grpcwire.AttachClient) error) error {
	wanted, abandon := context.WithCancel(g.addressed(ctx, to))
	defer abandon()
	stream, err := grpcwire.Attach(wanted, g.conn)
	if err == nil {
		_ = stream.Send(&eipv1.AttachRequest{Handle: handle}) // Recv gives the cause
		_, err = stream.Recv()
	}
	if err = g.explain(ctx, err); err == nil {
		err = move(stream)
	}
	if err != nil {
		abandon()
		ctx, cancel := afterwards(ctx)
		defer cancel()
		// Its answer says that the slot is free. Failing that, the transfer expires.
		_ = grpcwire.Reset(g.addressed(ctx, to), g.conn, handle)
	}
	return err
}

func (g *overGRPC) download(ctx context.Context, to route, handle string, w io.Writer) error {
	return g.attach(ctx, to, handle, func(stream grpcwire.AttachClient) error { return g.drain(ctx, stream, w) })
}

func (g *overGRPC) drain(ctx context.Context, stream grpcwire.AttachClient, w io.Writer) error {
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return g.explain(ctx, err)
		}
		if _, err := w.Write(response.GetData()); err != nil {
			return err
		}
	}
}

func (g *overGRPC) upload(ctx context.Context, to route, handle string, r io.Reader) error {
	chunk := wire.NewBuffer(max(int(min(uploadMessageBytes, to.limits.GetMaxTransferFrameBytes()))-attachOverhead, 1))
	defer chunk.Release()
	return g.attach(ctx, to, handle, func(stream grpcwire.AttachClient) error {
		for {
			n, err := r.Read(chunk.Bytes)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			// Send has encoded the chunk when it returns. If it fails, the stream's status says why.
			if n > 0 && stream.Send(&eipv1.AttachRequest{Data: chunk.Bytes[:n]}) != nil || err != nil {
				_ = stream.CloseSend() // never fails
				return g.drain(ctx, stream, io.Discard)
			}
		}
	})
}
