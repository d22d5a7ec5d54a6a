package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// ErrDisconnected is in the chain of every error that comes of a lost or closed connection.
var ErrDisconnected = errors.New("disconnected from the daemon")

// disconnected never has io.EOF in its chain, which would pass for the clean end of a stream.
func disconnected(cause error) error {
	switch {
	case errors.Is(cause, io.EOF):
		cause = errors.New(cause.Error())
	case errors.Is(cause, ErrDisconnected):
		return cause
	}
	return fmt.Errorf("%w: %w", ErrDisconnected, cause)
}

// A departure is [ErrDisconnected], in words that need no preface.
type departure struct{ cause error }

func (d departure) Error() string   { return d.cause.Error() }
func (d departure) Unwrap() []error { return []error{ErrDisconnected, d.cause} }

// grace is how long the daemon has to confirm that it stopped something, once
// the caller's context has ended.
const grace = 5 * time.Second

// A transport is one carrier. It moves calls and bytes, and knows no method.
type transport interface {
	// call sends params and fills result. When ctx ends it merely stops waiting.
	call(ctx context.Context, to route, params, result proto.Message) error
	// download copies an open reader's bytes to w. A failure resets the transfer.
	download(ctx context.Context, to route, handle string, w io.Writer) error
	// upload copies r to an open writer and seals it. A failure resets the transfer.
	upload(ctx context.Context, to route, handle string, r io.Reader) error
	// close fails whatever is under way, and returns once nothing of the transport is left.
	close() error
}

// A route says who a call is for, and how they want to be spoken to.
type route struct {
	dialect wire.Dialect
	// limits is nil until initialize has answered.
	limits *eipv1.Limits
	// session is empty for the Device.
	session    string
	ownerEpoch uint64
}

// afterwards returns a context for tidying up, which works although ctx has ended.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), grace)
}

// outlasting returns a context that ends the grace period after ctx does.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
