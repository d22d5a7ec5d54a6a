package grpcwire

import (
	"context"

	"google.golang.org/grpc"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// StreamService is the name of the one service whose rpcs are not in wire's method table.
const StreamService = "eip.v1.StreamService"

// The two ends of StreamService.Attach.
type (
	AttachClient = grpc.BidiStreamingClient[eipv1.AttachRequest, eipv1.AttachResponse]
	AttachServer = grpc.BidiStreamingServer[eipv1.AttachRequest, eipv1.AttachResponse]
)

// Attach calls StreamService.Attach.
func Attach(ctx context.Context, conn grpc.ClientConnInterface) (AttachClient, error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+StreamService+"/Attach")
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[eipv1.AttachRequest, eipv1.AttachResponse]{ClientStream: stream}, nil
}

// Reset calls StreamService.Reset.
func Reset(ctx context.Context, conn grpc.ClientConnInterface, handle string) error {
	return conn.Invoke(ctx, "/"+StreamService+"/Reset", &eipv1.ResetRequest{Handle: handle}, new(eipv1.ResetResponse))
}

// A StreamServer serves StreamService.
type StreamServer interface {
	Attach(AttachServer) error
	Reset(context.Context, *eipv1.ResetRequest) (*eipv1.ResetResponse, error)
}

// RegisterStreams offers streams on server.
func RegisterStreams(server grpc.ServiceRegistrar, streams StreamServer) {
	reset := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(eipv1.ResetRequest)
		if err := decode(request); err != nil {
			return nil, err
		}
		return streams.Reset(ctx, request)
	}
	attach := func(_ any, stream grpc.ServerStream) error {
		return streams.Attach(&grpc.GenericServerStream[eipv1.AttachRequest, eipv1.AttachResponse]{ServerStream: stream})
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: StreamService,
		Methods:     []grpc.MethodDesc{{MethodName: "Reset", Handler: reset}},
		Streams:     []grpc.StreamDesc{{StreamName: "Attach", Handler: attach, ServerStreams: true, ClientStreams: true}},
		Metadata:    eipv1.File_eip_v1_stream_proto.Path(),
	}, nil)
}
