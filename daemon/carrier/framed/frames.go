package framed

import (
	"errors"
	"slices"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

// Each transfer gets at most one RESET, and no frame after it: a Host fails its whole Session on a second one.
// While a stream runs, only that stream sends the RESET.

type streamKey struct{ session, handle string }

func (k streamKey) frame(kind wire.FrameKind, offset uint64) wire.Frame {
	return wire.Frame{Kind: kind, Session: k.session, Handle: k.handle, Offset: offset}
}

// takeFrame routes a data frame. It never waits for a transfer.
func (s *Server) takeFrame(message *wire.Buffer) error {
	frame, err := wire.ParseFrame(message.Bytes)
	if err == nil && !s.connection.Initialized() {
		err = errors.New("a data frame came before initialize")
	}
	if err != nil {
		message.Release()
		return err
	}
	key := streamKey{frame.Session, frame.Handle}

	s.mu.Lock()
	if running := s.streams[key]; running != nil {
		running.deliver(inbound{frame, message})
		s.mu.Unlock()
		return nil
	}
	message.Release()
	var refusal *wire.Frame
	if !s.reset.has(key) { // otherwise the Host sent it before it saw our RESET
		if refusal = s.takeUnroutedFrame(key, frame); refusal != nil {
			s.reset.add(key)
		}
	}
	s.mu.Unlock()

	if refusal != nil {
		s.send(func() { s.writeFrame(*refusal) })
	}
	return nil
}

// takeUnroutedFrame handles a frame for which no stream runs, and returns the RESET to send, if any.
func (s *Server) takeUnroutedFrame(key streamKey, frame wire.Frame) *wire.Frame {
	table, err := s.connection.Transfers(key.session)
	if err != nil {
		return key.resetFrame(transfer.AsReset(err).Status, 0, frame)
	}
	t := table.Find(key.handle)
	switch {
	case t == nil:
		return key.resetFrame(wire.ResetDenied, 0, frame)
	case t.Committed():
		return nil
	case frame.Kind == wire.FrameAttach:
		if _, err = table.Attach(key.handle); err == nil {
			s.startStream(key, t)
			return nil
		}
	}
	return key.resetFrame(t.Fail(resetFor(frame)).Status, t.Offset(), frame)
}

// resetFor returns the Reset for a frame that is either the Host's RESET or unexpected.
func resetFor(frame wire.Frame) *transfer.Reset {
	if frame.Kind == wire.FrameReset {
		return transfer.Resetf(frame.Status, "the Host gave it up")
	}
	return transfer.Resetf(wire.ResetProtocol, "a frame came out of turn, or at the wrong offset")
}

// resetFrame returns a RESET with status. If it answers the Host's own RESET, it repeats that one's status instead.
func (k streamKey) resetFrame(status wire.ResetStatus, offset uint64, answering wire.Frame) *wire.Frame {
	if answering.Kind == wire.FrameReset {
		status = answering.Status
	}
	return &wire.Frame{Kind: wire.FrameReset, Status: status, Session: k.session, Handle: k.handle, Offset: offset}
}

// recentKeys is a set that forgets its oldest members.
type recentKeys struct{ keys []streamKey }

const maxRecentKeys = 512

func (r *recentKeys) has(key streamKey) bool { return slices.Contains(r.keys, key) }

func (r *recentKeys) add(key streamKey) {
	r.keys = append(r.keys[max(0, len(r.keys)+1-maxRecentKeys):], key)
}
