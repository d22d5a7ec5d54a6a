package console

import (
	"context"

	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
)

// when returns a channel that is never ready, unless condition holds.
func when[C any](condition bool, channel C) (never C) {
	if condition {
		return channel
	}
	return never
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// readTerminal closes its channel when the terminal has closed. Once ctx ends, its read lasts until the program does.
func readTerminal(ctx context.Context) <-chan []byte {
	typed := make(chan []byte)
	go func() {
		defer close(typed)
		for {
			data := make([]byte, 4096)
			if n, err := tty.Input().Read(data); err != nil || send(ctx, typed, data[:n]) != nil {
				return
			}
		}
	}()
	return typed
}

// A channelReader has no clean end, which would be Ctrl-D to the program.
type channelReader struct {
	ctx  context.Context
	from <-chan []byte
	rest []byte
}

func (r *channelReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		select {
		case r.rest = <-r.from:
		case <-r.ctx.Done():
			return 0, context.Cause(r.ctx)
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
