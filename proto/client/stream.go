package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// ReadStream reads a stream that an extension method has just returned, until
// ctx ends. If the work behind it fails, Read and Close say why. Close frees
// the stream, and is no error before its end.
func (s *Session) ReadStream(ctx context.Context, stream *eipv1.Stream) io.ReadCloser {
	r, w := io.Pipe()
	return &streamReader{r, startPump(ctx, w.CloseWithError, func(ctx context.Context) error { return s.receive(ctx, stream, w) })}
}

// WriteStream writes a stream that an extension method has just returned. Close
// ends the stream, waits for the work behind it, and says how that went. To
// abandon the stream instead, end ctx first.
func (s *Session) WriteStream(ctx context.Context, stream *eipv1.Stream) io.WriteCloser {
	r, w := io.Pipe()
	return &streamWriter{w, startPump(ctx, r.CloseWithError, func(ctx context.Context) error { return s.send(ctx, stream, r) })}
}

// A pump moves a stream's bytes to or from a pipe, in the background.
type pump struct {
	stop context.CancelCauseFunc
	done chan struct{}
	err  error // valid after done
}

// startPump calls closePipe when move returns, and before that if ctx ends.
func startPump(ctx context.Context, closePipe func(error) error, move func(context.Context) error) *pump {
	ctx, stop := context.WithCancelCause(ctx)
	p := &pump{stop: stop, done: make(chan struct{})}
	context.AfterFunc(ctx, func() { _ = closePipe(context.Cause(ctx)) })
	go func() {
		defer close(p.done)
		defer stop(nil)
		if p.err = move(ctx); p.err != nil && ctx.Err() != nil {
			p.err = context.Cause(ctx)
		}
		_ = closePipe(p.err)
	}()
	return p
}

func (p *pump) wait() error {
	<-p.done
	return p.err
}

type streamReader struct {
	io.Reader
	pump *pump
}

func (r *streamReader) Close() error {
	r.pump.stop(io.ErrClosedPipe)
	if err := r.pump.wait(); !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return nil
}

type streamWriter struct {
	pipe *io.PipeWriter
	pump *pump
}

func (w *streamWriter) Write(p []byte) (int, error) { return w.pipe.Write(p) }

func (w *streamWriter) Close() error {
	_ = w.pipe.Close() // never fails
	return w.pump.wait()
}

// receive copies a stream to w, and frees it.
func (s *Session) receive(ctx context.Context, stream *eipv1.Stream, w io.Writer) error {
	return s.closeStream(ctx, stream.GetReader(), s.device.transport.download(ctx, s.route, stream.GetReader(), w))
}

// send copies r to a stream, and frees it.
func (s *Session) send(ctx context.Context, stream *eipv1.Stream, r io.Reader) error {
	return s.closeStream(ctx, stream.GetWriter(), s.device.transport.upload(ctx, s.route, stream.GetWriter(), r))
}

// sendFrom sends what fill writes. If fill fails, the stream is reset and never seems whole.
func (s *Session) sendFrom(ctx context.Context, stream *eipv1.Stream, fill func(io.Writer) error) error {
	r, w := io.Pipe()
	sending := startPump(ctx, r.CloseWithError, func(ctx context.Context) error { return s.send(ctx, stream, r) })
	fillErr := fill(w)
	_ = w.CloseWithError(fillErr) // never fails
	return cmp.Or(sending.wait(), fillErr)
}

// closeStream returns the first cause: a failure of the work also breaks the moving, and the other way round.
func (s *Session) closeStream(ctx context.Context, handle string, moveErr error) error {
	closing, giveUp := outlasting(ctx)
	defer giveUp()
	if moveErr != nil {
		defer time.AfterFunc(grace, giveUp).Stop()
	}
	_, err := s.StreamClose(closing, &eipv1.StreamCloseParams{Context: s.unhurried(), Handle: handle})
	switch wire.TypeOf(err) {
	case eipv1.ErrorType_UNSPECIFIED, eipv1.ErrorType_CANCELLED, eipv1.ErrorType_BUSY:
		return cmp.Or(moveErr, err)
	default:
		return err
	}
}

// unhurried lets a call wait as long as any may, as for a command that is slow to read.
func (s *Session) unhurried() *eipv1.CallContext {
	return &eipv1.CallContext{TimeoutMs: s.route.limits.GetMaxOperationDurationMs()}
}
