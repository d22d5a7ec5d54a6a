package link

import (
	"context"
	"os"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// WithFile is a message with a descriptor beside it. Sending closes File;
// whoever receives one owns it.
type WithFile struct {
	proto.Message
	File *os.File
}

// Handlers serve what a peer sends, by the type of its message.
type Handlers map[protoreflect.FullName]handler

type handler struct {
	// prepare decodes a packet, which it must not keep, and returns the work to do.
	prepare func(*packet) (work, error)
	brief   bool
	// listens says that the handler accepts notices.
	// Other handlers must not get one: a notice runs on the read loop with a context that never ends, so they could block the link.
	listens bool
}

type work func(context.Context) (proto.Message, error)

// A pointerTo is a generated message type, such as *linkpb.Setup.
type pointerTo[T any] interface {
	*T
	proto.Message
}

// Handle binds serve to calls whose message is a P. Each runs on its own goroutine.
func Handle[T any, P pointerTo[T], R proto.Message](h Handlers, serve func(context.Context, P) (R, error)) {
	h[proto.MessageName(P(nil))] = handler{prepare: preparer(serve)}
}

// HandleBrief is Handle for a serve that spends little time computing or in system calls, however long it sleeps.
// It starts sooner, but delays the next message while it runs: see package handoff.
func HandleBrief[T any, P pointerTo[T], R proto.Message](h Handlers, serve func(context.Context, P) (R, error)) {
	h[proto.MessageName(P(nil))] = handler{prepare: preparer(serve), brief: true}
}

func preparer[T any, P pointerTo[T], R proto.Message](serve func(context.Context, P) (R, error)) func(*packet) (work, error) {
	return func(p *packet) (work, error) {
		params := P(new(T))
		return func(ctx context.Context) (proto.Message, error) { return serve(ctx, params) }, p.decode(params)
	}
}

// HandleWithFile is Handle for calls that bring a descriptor, which serve owns.
func HandleWithFile[T any, P pointerTo[T], R proto.Message](h Handlers, serve func(context.Context, P, *os.File) (R, error)) {
	h[proto.MessageName(P(nil))] = handler{prepare: func(p *packet) (work, error) {
		params := P(new(T))
		carrier := &WithFile{Message: params}
		return func(ctx context.Context) (proto.Message, error) { return serve(ctx, params, carrier.File) }, p.decode(carrier)
	}}
}

// Listen binds note to notices whose message is a P. It runs before anything
// sent later is looked at, and so must not block.
func Listen[T any, P pointerTo[T]](h Handlers, note func(P)) {
	h[proto.MessageName(P(nil))] = handler{listens: true, prepare: preparer(func(_ context.Context, notice P) (P, error) {
		note(notice)
		return notice, nil
	})}
}
