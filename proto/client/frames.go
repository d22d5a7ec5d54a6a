package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// inboxFrames is all that flow control lets the daemon send unanswered:
// ATTACHED, a window of chunks or credits, END and RESET.
const inboxFrames = wire.WindowChunks + 3

type transferID struct{ session, handle string }

// A heldFrame is a frame with the buffer that it points into.
type heldFrame struct {
	wire.Frame
	*wire.Buffer
}

func (f *framed) deliverFrame(message *wire.Buffer) error {
	frame, err := wire.ParseFrame(message.Bytes)
	if err != nil {
		return err
	}
	f.pending.Lock()
	inbox, awaited := f.pending.transfers[transferID{frame.Session, frame.Handle}]
	f.pending.Unlock()
	if !awaited {
		message.Release()
		return nil
	}
	select {
	case inbox <- heldFrame{frame, message}:
		return nil
	default:
		return errors.New("it sent more data frames than it had credit for")
	}
}

// A transfer is one handle's exchange of frames.
type transfer struct {
	transferID
	carrier *framed
	inbox   chan heldFrame
	header  []byte
	// offset is the progress that a RESET reports.
	offset uint64
	// wasReset is set once the daemon has sent its one RESET.
	wasReset bool
}

func (f *framed) download(ctx context.Context, to route, handle string, w io.Writer) error {
	return f.attach(ctx, transferID{to.session, handle}, func(t *transfer) error { return t.download(ctx, w) })
}

func (f *framed) upload(ctx context.Context, to route, handle string, r io.Reader) error {
	frameBytes := int(min(maxMessageBytes, to.limits.GetMaxTransferFrameBytes()))
	return f.attach(ctx, transferID{to.session, handle}, func(t *transfer) error { return t.upload(ctx, r, frameBytes) })
}

// attach runs move on an attached transfer, and resets it if that fails.
func (f *framed) attach(ctx context.Context, id transferID, move func(*transfer) error) error {
	t := &transfer{transferID: id, carrier: f, inbox: make(chan heldFrame, inboxFrames)}
	f.pending.Lock()
	f.pending.transfers[id] = t.inbox
	f.pending.Unlock()
	defer func() {
		f.pending.Lock()
		defer f.pending.Unlock()
		delete(f.pending.transfers, id)
	}()

	err := t.exchange(ctx, wire.FrameAttach, wire.FrameAttached)
	if err == nil {
		err = move(t)
	}
	if err != nil && !t.wasReset {
		t.reset(ctx)
	}
	return err
}

func (t *transfer) download(ctx context.Context, w io.Writer) error {
	for {
		frame, err := t.next(ctx)
		if err != nil {
			return err
		}
		switch {
		case frame.Offset != t.offset, frame.Kind != wire.FrameChunk && frame.Kind != wire.FrameEnd:
			return outOfStep(frame.Frame)
		case frame.Kind == wire.FrameEnd:
			frame.Release()
			return nil
		}
		t.offset += uint64(len(frame.Payload))
		_, err = w.Write(frame.Payload)
		frame.Release()
		if err == nil {
			err = t.send(ctx, wire.Frame{Kind: wire.FrameCredit, Offset: t.offset})
		}
		if err != nil {
			return err
		}
	}
}

func (t *transfer) upload(ctx context.Context, r io.Reader, frameBytes int) error {
	room := frameBytes - wire.Frame{Session: t.session, Handle: t.handle}.Overhead()
	if room <= 0 {
		return fmt.Errorf("the daemon's frames of %d bytes have no room for data", frameBytes)
	}
	chunks := wire.NewChunker(r, room)
	defer chunks.Close()

	var window wire.Window
	for atEnd := false; !atEnd || !window.Drained(); {
		if atEnd || window.Full() || len(t.inbox) > 0 {
			if err := t.awaitCredit(ctx, &window); err != nil {
				return err
			}
			continue
		}
		chunk, err := chunks.Next()
		if atEnd = errors.Is(err, io.EOF); err != nil && !atEnd {
			return err
		}
		if len(chunk.Bytes) == 0 {
			continue
		}
		if err := t.sendChunk(ctx, window.Send(len(chunk.Bytes)), chunk); err != nil {
			return err
		}
		t.offset = window.Offset()
	}
	return t.exchange(ctx, wire.FrameEnd, wire.FrameEndAck)
}

func (t *transfer) awaitCredit(ctx context.Context, window *wire.Window) error {
	frame, err := t.next(ctx)
	if err != nil {
		return err
	}
	defer frame.Release()
	if frame.Kind != wire.FrameCredit || !window.Credit(frame.Offset) {
		return outOfStep(frame.Frame)
	}
	return nil
}

// exchange sends one kind of frame and expects another, both at the current offset.
func (t *transfer) exchange(ctx context.Context, send, expect wire.FrameKind) error {
	if err := t.send(ctx, wire.Frame{Kind: send, Offset: t.offset}); err != nil {
		return err
	}
	frame, err := t.next(ctx)
	if err != nil {
		return err
	}
	defer frame.Release()
	if frame.Kind != expect || frame.Offset != t.offset {
		return outOfStep(frame.Frame)
	}
	return nil
}

// reset abandons the transfer, and waits for the answer that says its slot is free.
func (t *transfer) reset(ctx context.Context) {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	err := t.send(ctx, wire.Frame{Kind: wire.FrameReset, Status: wire.ResetCancelled, Offset: t.offset})
	for err == nil {
		var frame heldFrame
		if frame, err = t.next(ctx); err == nil {
			frame.Release()
		}
	}
}

// send takes any frame but a chunk.
func (t *transfer) send(ctx context.Context, frame wire.Frame) error {
	return t.write(ctx, frame, func() error { return t.carrier.conn.WriteMessage(wire.DataMessage, t.header, nil) })
}

func (t *transfer) sendChunk(ctx context.Context, offset uint64, chunk wire.Chunk) error {
	conn := wire.MessageConn(t.carrier.conn)
	if c, ok := conn.(*child); ok {
		conn = c.Stream // which WriteChunk knows to lead into a pipe
	}
	frame := wire.Frame{Kind: wire.FrameChunk, Offset: offset, Payload: chunk.Bytes}
	return t.write(ctx, frame, func() error { return wire.WriteChunk(conn, t.header, chunk) })
}

// write runs message with frame's header in t.header.
func (t *transfer) write(ctx context.Context, frame wire.Frame, message func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	frame.Session, frame.Handle = t.session, t.handle
	t.header = frame.AppendHeader(t.header[:0])
	return t.carrier.write(ctx, message)
}

// next returns the next frame, which the caller releases. A RESET is an error.
func (t *transfer) next(ctx context.Context) (heldFrame, error) {
	frame, err := receive(ctx, t.carrier, t.inbox)
	if err != nil || frame.Kind != wire.FrameReset {
		return frame, err
	}
	defer frame.Release()
	t.wasReset = true
	return heldFrame{}, wire.Errorf(typeOfReset(frame.Status), "the daemon reset the transfer after %d bytes: %v", frame.Offset, frame.Status)
}

func typeOfReset(status wire.ResetStatus) eipv1.ErrorType_Enum {
	switch status {
	case wire.ResetProtocol:
		return eipv1.ErrorType_INVALID_HANDLE
	case wire.ResetDenied:
		return eipv1.ErrorType_DENIED
	case wire.ResetExpired:
		return eipv1.ErrorType_TIMEOUT
	case wire.ResetSource:
		return eipv1.ErrorType_PROVIDER_UNAVAILABLE
	case wire.ResetLimit:
		return eipv1.ErrorType_QUOTA_EXCEEDED
	case wire.ResetCancelled:
		return eipv1.ErrorType_CANCELLED
	default:
		return eipv1.ErrorType_INTERNAL_ERROR
	}
}

func outOfStep(frame wire.Frame) error {
	return fmt.Errorf("the daemon sent a data frame out of step: kind %d at offset %d", frame.Kind, frame.Offset)
}
