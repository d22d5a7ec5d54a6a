package transfer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A stream is a Transfer through a pipe or socket, with work in the worker at its
// other end. It has no size, digest or lifetime.

// An Opener starts a stream's work, and returns its handles and its non-blocking
// descriptor. If it fails after the work has begun, it still returns the handles.
type Opener func() (*eipv1.Stream, *os.File, error)

// OpenStream adds the handles that open returns, which must match direction. If ctx ends first, open keeps running
// in the background, and its streams are then reset: the work cannot be stopped before its handles are known.
func (tb *Table) OpenStream(ctx context.Context, direction eipv1.Direction_Enum, open Opener) error {
	answer := make(chan error)
	tb.cleanups.Go(func() {
		added, err := tb.addStreams(direction, open)
		select {
		case answer <- err:
		case <-ctx.Done():
			for _, t := range added {
				_ = t.Fail(Resetf(wire.ResetCancelled, "its opening was cancelled"))
			}
		}
	})
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (tb *Table) addStreams(direction eipv1.Direction_Enum, open Opener) (added []*Transfer, err error) {
	reads, writes := direction != eipv1.Direction_WRITE, direction != eipv1.Direction_READ
	handles := uint64(1)
	if reads && writes {
		handles = 2
	}
	if !tb.quotas.Streams.Take(handles) {
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "max_streams is used up: close a stream")
	}
	names, file, err := open()
	if err == nil {
		added, err = newStreams(names, file, reads, writes)
	}
	if err != nil {
		if handle := cmp.Or(names.GetReader(), names.GetWriter()); handle != "" {
			_ = tb.files.FinishStream(handle, true) // its error would only report this abort
		}
		tb.quotas.Streams.Give(handles)
		return nil, err
	}
	for _, t := range added {
		tb.mu.Lock()
		tb.makeRecord()
		tb.mu.Unlock()
		err = errors.Join(err, tb.add(t, 0))
	}
	return added, err
}

// newStreams gives each direction a descriptor of its own, so that each can be closed alone.
func newStreams(names *eipv1.Stream, file *os.File, reads, writes bool) ([]*Transfer, error) {
	reader := &Transfer{handle: names.GetReader(), stream: true, file: file, limit: math.MaxUint64}
	writer := &Transfer{handle: names.GetWriter(), stream: true, upload: true, file: file, limit: math.MaxUint64}
	switch {
	case !writes:
		return []*Transfer{reader}, nil
	case !reads:
		return []*Transfer{writer}, nil
	}
	err := control(file, func(fd int) error {
		second, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		writer.file = os.NewFile(uintptr(second), file.Name())
		return err
	})
	if err != nil {
		return nil, errors.Join(wire.Errorf(eipv1.ErrorType_BUSY, "cannot open the stream: %v", err), file.Close())
	}
	return []*Transfer{reader, writer}, nil
}

func control(file *os.File, use func(fd int) error) (err error) {
	raw, rawErr := file.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = use(int(fd)) })
	}
	return errors.Join(rawErr, err)
}

// IsStream reports whether bytes may come slowly, so that a carrier must not hold any back.
func (t *Transfer) IsStream() bool { return t.stream }

// halfClose sends EOF to a socket's peer. A close would not, while the reader's descriptor is open.
func (t *Transfer) halfClose() {
	_ = control(t.file, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) // a pipe needs none
}

// CloseStream serves stream.close.
func (tb *Table) CloseStream(ctx context.Context, params *eipv1.StreamCloseParams) (*eipv1.StreamCloseResult, error) {
	tb.mu.Lock()
	t := tb.byHandle[params.GetHandle()]
	switch {
	case t == nil || !t.stream:
		tb.mu.Unlock()
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "this Session has no such stream")
	case t.state == ended:
		t.finish(succeeded)
		t.cleanUp(false)
	default:
		_ = t.fail(Resetf(wire.ResetCancelled, "it was closed before its end"))
	}
	tb.mu.Unlock()

	select {
	case <-t.discarded:
		return new(eipv1.StreamCloseResult), t.discardErr
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// neverExpires reports whether t is a stream that the Host has attached.
func (t *Transfer) neverExpires() bool { return t.stream && t.state == attached }

// streamLife is the lifetime of a stream, which is in effect unlimited.
const streamLife = 100 * 365 * 24 * time.Hour
