package framed

import (
	"io"
	"math"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

// A stream moves one attached transfer as frames, on its own goroutine.
type stream struct {
	server   *Server
	key      streamKey
	transfer *transfer.Transfer
	// inbox has room for a full window and an END, so only a Host that ignores the window overflows it.
	inbox chan inbound
	// hostReset is the Host's RESET, if one came. It is under the server's lock.
	hostReset wire.Frame
}

// An inbound frame's payload lives in message, which its reader releases.
type inbound struct {
	wire.Frame
	message *wire.Buffer
}

// startStream needs the lock. The cap on open transfers bounds the streams.
func (s *Server) startStream(key streamKey, t *transfer.Transfer) {
	st := &stream{server: s, key: key, transfer: t, inbox: make(chan inbound, wire.WindowChunks+1)}
	s.streams[key] = st
	s.senders.Go(st.run)
}

// deliver needs the server's lock.
func (st *stream) deliver(in inbound) {
	if in.Kind != wire.FrameReset {
		select {
		case st.inbox <- in:
			return
		default:
			_ = st.transfer.Fail(transfer.Resetf(wire.ResetLimit, "the Host sent more than its window"))
		}
	} else if !st.transfer.Committed() {
		st.hostReset = in.Frame
		_ = st.transfer.Fail(resetFor(in.Frame))
	}
	in.message.Release()
}

func (st *stream) run() {
	st.write(wire.FrameAttached, 0)
	move := st.download
	if st.transfer.IsUpload() {
		move = st.upload
	}
	if refusal := st.retire(move()); refusal != nil {
		st.server.writeFrame(*refusal)
	}
}

// retire removes the stream from the server, and returns the RESET to send, if any.
func (st *stream) retire(err error) *wire.Frame {
	s := st.server
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, st.key)
	for len(st.inbox) > 0 {
		in := <-st.inbox
		if err == nil && !st.transfer.Committed() {
			err = resetFor(in.Frame)
		}
		in.message.Release()
	}
	if err == nil && st.hostReset.Kind == 0 {
		return nil
	}
	s.reset.add(st.key)
	status := st.hostReset.Status
	if err != nil {
		status = st.transfer.Fail(transfer.AsReset(err)).Status
	}
	return st.key.resetFrame(status, st.transfer.Offset(), st.hostReset)
}

func (st *stream) download() error {
	overhead := uint64(wire.Frame{Session: st.key.session, Handle: st.key.handle}.Overhead())
	if st.server.frameBytes <= overhead {
		return transfer.Resetf(wire.ResetLimit, "max_transfer_frame_bytes leaves no room for a payload")
	}
	var window wire.Window
	err := st.transfer.Send(int(min(st.server.frameBytes-overhead, math.MaxInt32)), func(chunk wire.Chunk) error {
		for window.Full() {
			if err := st.takeCredit(&window); err != nil {
				return err
			}
		}
		st.server.writeChunk(st.key.frame(wire.FrameChunk, window.Send(len(chunk.Bytes))), chunk)
		return nil
	})
	if err != nil {
		return err
	}
	for !window.Drained() {
		if err := st.takeCredit(&window); err != nil {
			return err
		}
	}
	return st.end(wire.FrameEnd)
}

func (st *stream) takeCredit(window *wire.Window) error {
	in, err := st.next()
	if err != nil {
		return err
	}
	defer in.message.Release()
	if in.Kind != wire.FrameCredit || !window.Credit(in.Offset) {
		return resetFor(in.Frame)
	}
	return nil
}

func (st *stream) upload() error {
	err := st.transfer.Receive(func() (transfer.Piece, error) {
		stored := st.transfer.Offset()
		if stored > 0 {
			st.write(wire.FrameCredit, stored)
		}
		in, err := st.next()
		switch {
		case err != nil:
		case in.Offset != stored, in.Kind != wire.FrameChunk && in.Kind != wire.FrameEnd:
			err = resetFor(in.Frame)
		case in.Kind == wire.FrameEnd:
			err = io.EOF
		}
		return transfer.Piece{Bytes: in.Payload, Buffer: in.message}, err
	})
	if err != nil {
		return err
	}
	return st.end(wire.FrameEndAck)
}

// end ends the transfer before it sends the last frame, so that the Host's close or commit cannot arrive too early.
func (st *stream) end(kind wire.FrameKind) error {
	if err := st.transfer.End(); err != nil {
		return err
	}
	st.write(kind, st.transfer.Offset())
	return nil
}

func (st *stream) next() (inbound, error) {
	select {
	case in := <-st.inbox:
		return in, nil
	case <-st.transfer.Failed():
		return inbound{}, st.transfer.Err()
	}
}

func (st *stream) write(kind wire.FrameKind, offset uint64) {
	st.server.writeFrame(st.key.frame(kind, offset))
}
