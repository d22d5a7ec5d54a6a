package client

import (
	"context"
	"io"
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// outputWaitMs is how long the daemon may hold a read of a silent output.
const outputWaitMs = 60_000

// Follow copies a command's output to w as it comes, from offset to its end. It
// returns the offset that it reached, from which to go on after an error.
//
// Where bytes are no longer kept, it tells gap how many and goes on after them.
// With a nil gap that is an error. Without extensions, it polls.
func (s *Session) Follow(ctx context.Context, w io.Writer, reference string, offset uint64, gap func(missing uint64)) (uint64, error) {
	f := &follower{session: s, reference: reference, offset: offset, w: w, gap: gap}
	err := f.run(ctx)
	return f.offset, err
}

type follower struct {
	session   *Session
	reference string
	offset    uint64
	w         io.Writer
	writeErr  error
	gap       func(uint64)
	// drain tells the daemon that nobody will ask again for what has been copied.
	drain bool
}

func (f *follower) run(ctx context.Context) error {
	if f.session.route.dialect.Extensions {
		return f.stream(ctx)
	}
	return f.poll(ctx)
}

func (f *follower) open(ctx context.Context) (*eipv1.OutputFollowResult, error) {
	if f.drain && slices.Contains(f.session.descriptor.GetAvailableMethods(), "output.drain") {
		return f.session.OutputDrain(ctx, &eipv1.OutputDrainParams{Reference: f.reference, StartOffset: f.offset})
	}
	return f.session.OutputFollow(ctx, &eipv1.OutputFollowParams{Reference: f.reference, StartOffset: f.offset})
}

func (f *follower) Write(p []byte) (n int, _ error) {
	n, f.writeErr = f.w.Write(p)
	f.offset += uint64(n)
	return n, f.writeErr
}

func (f *follower) skipTo(start uint64) error {
	switch {
	case start <= f.offset:
		return nil
	case f.gap == nil:
		return wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "%d bytes of output from offset %d are no longer kept", start-f.offset, f.offset)
	}
	f.gap(start - f.offset)
	f.offset = start
	return nil
}

func (f *follower) stream(ctx context.Context) error {
	for {
		opened, err := f.open(ctx)
		if wire.TypeOf(err) == eipv1.ErrorType_BUSY {
			return f.poll(ctx) // which takes no stream
		} else if err != nil {
			return err
		}
		if err := f.skipTo(opened.GetStartOffset()); err != nil {
			return f.session.closeStream(ctx, opened.GetStream().GetReader(), err)
		}
		err = f.session.receive(ctx, opened.GetStream(), f)
		if f.writeErr != nil {
			return f.writeErr
		} else if wire.TypeOf(err) != eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED {
			return err
		}
	}
}

func (f *follower) poll(ctx context.Context) error {
	for {
		page, err := f.session.OutputRead(ctx, &eipv1.OutputReadParams{Reference: f.reference, StartOffset: f.offset, WaitMs: outputWaitMs})
		if err == nil {
			err = f.skipTo(page.GetStartOffset())
		}
		if err == nil && len(page.GetData()) > 0 {
			_, err = f.Write(page.GetData())
		}
		if info := page.GetOutput(); err != nil || info.GetProducerComplete() && f.offset >= info.GetRetainedBytes() {
			return err
		}
	}
}
