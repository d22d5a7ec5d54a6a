package grpc

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/carrier/listen"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/grpcwire"
	"a13n-sandbox/proto/wire"
)

// registerMethods offers every row of the method table, in the service that declares it.
func registerMethods(server grpc.ServiceRegistrar, connection *daemon.Connection, answered *atomic.Int64) {
	services := map[protoreflect.Descriptor][]grpc.MethodDesc{}
	for _, method := range wire.Methods() {
		service := method.Schema.Parent()
		services[service] = append(services[service], grpc.MethodDesc{
			MethodName: string(method.Schema.Name()),
			Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				params := method.NewParams()
				if err := decode(params); err != nil {
					return nil, err
				}
				result, err := call(ctx, connection, method, params)
				answered.Add(1)
				return result, grpcwire.ToStatus(err)
			},
		})
	}
	for service, methods := range services {
		server.RegisterService(&grpc.ServiceDesc{
			ServiceName: string(service.FullName()),
			Methods:     methods,
			Metadata:    service.ParentFile().Path(),
		}, nil)
	}
}

func call(ctx context.Context, connection *daemon.Connection, method *wire.Method, params proto.Message) (_ proto.Message, err error) {
	request := daemon.Request{
		Method: method.GetName(),
		Caller: ctx,
		Params: func(d wire.Dialect, _ *wire.Method) (proto.Message, error) {
			fillOperationID(params)
			return params, wire.ValidateParams(d, params)
		},
	}
	if from, ok := peer.FromContext(ctx); ok {
		if user, ok := from.Addr.(listen.UserAddr); ok {
			request.Principal = user.Principal
		}
	}
	// Device methods ignore the metadata, so that a client may send it with every call.
	if method.GetScope() == eipv1.Scope_SESSION {
		if request.Envelope, err = envelopeOf(ctx); err != nil {
			return nil, err
		}
	}
	admitted := connection.Admit(request)
	defer admitted.Release()
	return admitted.Run()
}

// envelopeOf reads the metadata of a call that belongs to a Session.
func envelopeOf(ctx context.Context) (wire.Envelope, error) {
	sessions := metadata.ValueFromIncomingContext(ctx, grpcwire.SessionKey)
	if len(sessions) != 1 || sessions[0] == "" {
		return wire.Envelope{}, wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "this call needs one Session ID in the metadata %s", grpcwire.SessionKey)
	}
	epochs := metadata.ValueFromIncomingContext(ctx, grpcwire.OwnerEpochKey)
	if len(epochs) == 0 {
		return wire.Envelope{Session: sessions[0]}, nil
	}
	epoch, err := strconv.ParseUint(epochs[0], 10, 64)
	if err != nil || epoch == 0 || len(epochs) > 1 {
		return wire.Envelope{}, wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "the metadata %s must be one positive number", grpcwire.OwnerEpochKey)
	}
	return wire.Envelope{Session: sessions[0], OwnerEpoch: epoch}, nil
}

// fillOperationID generates an operation ID if the caller gave none. Such a caller cannot retry the operation.
func fillOperationID(params proto.Message) {
	m := params.ProtoReflect()
	field := m.Descriptor().Fields().ByName("context")
	if field == nil || field.Message() != (*eipv1.CallContext)(nil).ProtoReflect().Descriptor() {
		return
	}
	if callContext := m.Mutable(field).Message().Interface().(*eipv1.CallContext); callContext.GetOperationId() == "" {
		callContext.OperationId = "grpc-" + rand.Text()
	}
}
