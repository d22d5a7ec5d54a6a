// Package grpc serves EIP's methods, typed, to Hosts that dial a Unix socket or TCP.
package grpc

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/listen"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/grpcwire"
	"a13n-sandbox/proto/wire"
)

const (
	carrierName = "grpc"
	// maxStreams bounds the gRPC streams of one connection.
	// It is above the Device's default limits, so that a Host meets those, and their clearer errors, first.
	maxStreams = 1024
	// maxHeaderBytes has room for the longest token and a proxy's own headers.
	maxHeaderBytes = 32 << 10
	// flushPatience is how long the last answers wait for Hosts that may have stopped reading.
	flushPatience = time.Second
)

// A Carrier has either a Socket or a Bind.
type Carrier struct {
	listen.Options
	// Socket is the path of a Unix socket, whose mode stands in for a credential.
	Socket string
	// Listener, if set, is that socket, which whoever launched the daemon has made.
	Listener *net.UnixListener
}

// Serve implements carrier.Carrier.
func (c Carrier) Serve(ctx context.Context, device *daemon.Device, log *zap.Logger) error {
	listener, guard, err := c.listen(log)
	if err != nil {
		return errors.Join(err, device.Close())
	}
	options := []grpc.ServerOption{guard}
	var principal audit.Principal // on a Unix socket each call has its own
	if tcp, ok := listener.(*listen.Listener); ok {
		principal = tcp.Principal(carrierName)
	} else {
		// Fixed windows spare each call the ping by which gRPC would size them.
		options = append(options, grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(16<<20))
	}
	connection := device.ShareTyped(principal)
	defer connection.Close()
	server := newServer(connection, device.MessageLimits(), options...)
	device.MarkServing()
	listen.WarnIfExposed(log, device.SessionOptions(), c.CredentialFile, c.TLSKeyFile, c.Socket)
	log.Info("listening", zap.Stringer("address", listener.Addr()))

	return listen.Run(ctx, func() error { return server.Serve(listen.LoggingErrors(listener, log)) }, func() error {
		server.health.Shutdown()
		before := server.answered.Load()
		err := device.Close()
		// gRPC does not tell which answers have left, only whether every connection has drained.
		if drained := server.close(); !drained && server.answered.Load() > before {
			err = errors.Join(err, daemon.Undelivered(server.answered.Load()-before, daemon.ErrDrainTimeout))
		}
		return err
	})
}

type server struct {
	*grpc.Server
	health  *health.Server
	streams *streamService
	// answered counts the calls whose answers have been handed to gRPC.
	answered atomic.Int64
}

func newServer(connection *daemon.Connection, limits wire.MessageLimits, options ...grpc.ServerOption) *server {
	s := &server{
		Server: grpc.NewServer(append(options,
			grpc.MaxRecvMsgSize(int(min(max(limits.ControlBytes, limits.DataBytes), math.MaxInt32))),
			grpc.MaxConcurrentStreams(maxStreams),
			grpc.MaxHeaderListSize(maxHeaderBytes),
			grpc.ConnectionTimeout(10*time.Second),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		)...),
		health:  health.NewServer(),
		streams: &streamService{connection: connection, frameBytes: limits.DataBytes},
	}
	registerMethods(s, connection, &s.answered)
	grpcwire.RegisterStreams(s, s.streams)
	for name := range s.GetServiceInfo() {
		s.health.SetServingStatus(name, healthv1.HealthCheckResponse_SERVING)
	}
	healthv1.RegisterHealthServer(s, s.health)
	reflection.Register(s.Server)
	return s
}

// close sends what answers it can, and returns once every call has ended.
func (s *server) close() (drained bool) {
	timeout := time.AfterFunc(flushPatience, s.Stop)
	s.GracefulStop()
	drained = timeout.Stop()
	s.streams.movers.Wait()
	return drained
}

// listen also returns the option that refuses a caller without the token.
func (c Carrier) listen(log *zap.Logger) (net.Listener, grpc.ServerOption, error) {
	if c.Listener != nil {
		return listen.NamingUsers(c.Listener, carrierName), grpc.EmptyServerOption{}, nil
	}
	if c.Socket != "" {
		if c.Options != (listen.Options{CreateCredential: c.CreateCredential}) {
			return nil, nil, errors.New("a gRPC socket takes no address, credential file, TLS or plaintext scope: those are for TCP")
		}
		listener, err := listen.Unix(c.Socket)
		return listen.NamingUsers(listener, carrierName), grpc.EmptyServerOption{}, err
	}
	listener, err := listen.TCP(c.Options, "h2", log)
	if err != nil {
		return nil, nil, err
	}
	// Unlike an interceptor, a tap runs before a stream costs a goroutine or its message is read.
	return listener, grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
		from, _ := peer.FromContext(ctx)
		switch err := listener.Authenticate(from.LocalAddr, call.Header[grpcwire.AuthorizationKey]); {
		case errors.Is(err, listen.ErrFull):
			return ctx, grpcwire.ToStatus(wire.Errorf(eipv1.ErrorType_BUSY, "%v", err))
		case err != nil:
			return ctx, status.Error(codes.Unauthenticated, err.Error())
		default:
			return ctx, nil
		}
	}), nil
}
