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
	"a13n-sandbox/session/handoff"
)

var errStalled = errors.New("the process is not reading its stdin")

// An input is a command's stdin. There is no buffer, so what a write accepted is in the pipe.
type input struct {
	pipe     *os.File // nil when the command never had one
	terminal bool
	open     atomic.Bool

	// turn is a lock that is held during each write or orderly close, and guards remaining.
	turn      chan struct{}
	remaining uint64
}

func newInput(pipe *os.File, terminal bool, limit uint64) *input {
	in := &input{pipe: pipe, terminal: terminal, turn: make(chan struct{}, 1), remaining: limit}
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

// close does not take turn, so that it can interrupt a blocked write.
func (in *input) close() {
	if in.open.Swap(false) {
		_ = in.pipe.Close()
	}
}

// write writes data, with turn held. If the command has closed its stdin, write closes the input and returns
// a short count without an error. If patience is not zero, it gives up after that long without progress.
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

// writeSome waits until the pipe has room, and makes one write. File.Write would block until all of data is written.
func (in *input) writeSome(data []byte) (n int, err error) {
	raw, err := in.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		if in.terminal { // not for a pipe, which can block on a lock that its reader holds
			n, err = handoff.TryWrite(fd, data)
		} else {
			n, err = unix.Write(int(fd), data)
		}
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

// forward writes all of data, however long the process takes.
func (in *input) forward(ctx context.Context, data []byte) error {
	if err := in.takeTurn(ctx, 0); err != nil {
		return err
	}
	defer in.endTurn()
	if err := in.checkRoom(data); err != nil {
		return err
	}
	n, err := in.write(ctx, data, 0)
	if err == nil && n < len(data) {
		return errStdinClosed()
	}
	return err
}

// checkRoom returns an error if stdin is closed, or data exceeds stdin_bytes. The caller holds turn.
func (in *input) checkRoom(data []byte) error {
	switch {
	case !in.open.Load():
		return errStdinClosed()
	case uint64(len(data)) > in.remaining:
		return wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "the command's stdin_bytes leaves room for %d bytes", in.remaining)
	default:
		return nil
	}
}

func errStdinClosed() error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, "the process's stdin is closed")
}

// end signals the end of input, with turn held. A terminal cannot be half closed, so it gets a Ctrl-D and stays open.
func (in *input) end(ctx context.Context) {
	if !in.terminal {
		in.close()
	} else if in.open.Load() && in.remaining > 0 {
		_, _ = in.write(ctx, []byte{ctrlD}, stdinPatience)
	}
}

const ctrlD = 4
