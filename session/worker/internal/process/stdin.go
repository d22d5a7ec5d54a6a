package process

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

var errStalled = errors.New("the process is not reading its stdin")

// An input is a command's stdin. There is no buffer, so what a write accepted is in the pipe.
type input struct {
	pipe *os.File // nil when the command never had one
	open atomic.Bool

	// turn is held through each write or orderly close, and guards remaining.
	turn      chan struct{}
	remaining uint64
}

func newInput(pipe *os.File, limit uint64) *input {
	in := &input{pipe: pipe, turn: make(chan struct{}, 1), remaining: limit}
	in.open.Store(pipe != nil)
	return in
}

func (in *input) takeTurn(ctx context.Context, patience time.Duration) error {
	var stalled <-chan time.Time
	if patience > 0 {
		stalled = time.After(patience)
	}
	select {
	case <-stalled:
		return wire.Errorf(eipv1.ErrorType_TIMEOUT, "earlier input is still waiting: %v", errStalled)
	case in.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *input) endTurn() { <-in.turn }

// close needs no turn: it frees a write that is blocked.
func (in *input) close() {
	if in.open.Swap(false) {
		_ = in.pipe.Close()
	}
}

// write needs the turn. A command that stops listening is no error: it shows in
// a short count and a closed input. With a patience, write gives up after that
// long without progress.
func (in *input) write(ctx context.Context, data []byte, patience time.Duration) (int, error) {
	defer context.AfterFunc(ctx, func() { _ = in.pipe.SetWriteDeadline(time.Now()) })()
	for written := 0; ; {
		var deadline time.Time
		if patience > 0 {
			deadline = time.Now().Add(patience)
		}
		_ = in.pipe.SetWriteDeadline(deadline)
		if err := ctx.Err(); err != nil {
			return written, err
		}
		n, err := in.writeSome(data[written:])
		written += n
		in.remaining -= uint64(n)
		switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
		case timedOut && patience > 0 && !time.Now().Before(deadline):
			return written, errStalled
		case err != nil && !timedOut:
			in.close()
			return written, nil
		case written == len(data):
			return written, nil
		}
	}
}

// writeSome waits for room, and unlike File.Write returns once it has used it.
func (in *input) writeSome(data []byte) (n int, err error) {
	raw, err := in.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		n, err = unix.Write(int(fd), data)
		return !errors.Is(err, unix.EAGAIN)
	})
	return max(n, 0), cmp.Or(waitErr, err)
}

// feed starts to write a command's first input ahead of any other, and returns
// the work that finishes it.
func (in *input) feed(data []byte, keepOpen bool) (finish func()) {
	in.turn <- struct{}{}
	return func() {
		defer in.endTurn()
		_, _ = in.write(context.Background(), data, 0) // ends at the latest when the command does
		if !keepOpen {
			in.close()
		}
	}
}
