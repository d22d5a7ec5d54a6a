package output

import (
	"context"
	"errors"
	"io"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// terminalLead is how far a terminal may run ahead of its fastest follower.
	terminalLead = 64 << 10
	// terminalPatience is how long a follower that reads nothing can hold a terminal back.
	terminalPatience = time.Second
	// pipeLead is how far a pipe may run ahead of its fastest follower.
	// It is far below a stream's ceiling, so that a full spool drops only bytes that have been read.
	pipeLead = 2 << 20
	// firstPatience is how long a pipe's writer waits for a first follower, which can attach only after the command has started.
	firstPatience = 10 * time.Second
)

// Behind says what becomes of the bytes that a Follower of a tail has passed.
type Behind int

const (
	// Keep leaves them for as long as the tail has room.
	Keep Behind = iota
	// Drain frees them, unless another Follower has asked for Keep.
	Drain
)

// A Follower copies a stream as it grows. A slow Follower does not delay the others.
type Follower struct {
	stream *Stream
	start  uint64
	behind Behind

	// These are under the stream's lock.
	offset   uint64
	progress time.Time
}

// Follow returns a Follower from start, or from the oldest byte kept if that is later.
// It can hold the writer back from now on, so the caller must Run or Close it.
func (s *Stream) Follow(start uint64, behind Behind) (*Follower, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkStart(start); err != nil {
		return nil, err
	}
	start = max(start, s.first)
	f := &Follower{stream: s, start: start, behind: behind, offset: start, progress: time.Now()}
	if s.followers == nil {
		s.followers = map[*Follower]struct{}{}
	}
	s.followers[f] = struct{}{}
	s.followed.signal()
	return f, nil
}

// Close lets the stream go on without f.
func (f *Follower) Close() {
	s := f.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.followers, f)
	s.followed.signal()
}

// Start returns the offset of the first byte that Run writes.
func (f *Follower) Start() uint64 { return f.start }

// Interactive reports whether the stream is a terminal's.
func (f *Follower) Interactive() bool { return f.stream.tail == TerminalTail }

// Run writes to w until the stream is complete, ctx ends, or the bytes that come next are no longer kept. It closes f.
func (f *Follower) Run(ctx context.Context, w io.Writer) error {
	defer f.Close()
	s := f.stream
	for offset := f.start; ; {
		if s.Await(ctx, offset); ctx.Err() != nil {
			return ctx.Err()
		}
		n, err := f.copyNext(w)
		if n == 0 && err == nil && errors.Is(s.Loss(), errSpool) {
			// Return the spool's error here, since a process's status has no field for it.
			return wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "%v", s.Loss())
		}
		if n == 0 || err != nil {
			return err
		}
		offset += uint64(n)
	}
}

// copyNext holds a buffer only while it has bytes to move.
func (f *Follower) copyNext(w io.Writer) (int, error) {
	size := readBytes
	if f.Interactive() {
		size = terminalLead
	}
	buffer := wire.NewBuffer(size)
	defer buffer.Release()
	n, err := f.take(buffer.Bytes)
	if n == 0 || err != nil {
		return 0, err
	}
	return w.Write(buffer.Bytes[:n])
}

func (f *Follower) take(buffer []byte) (int, error) {
	s := f.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkStart(f.offset); err != nil {
		return 0, err
	}
	if f.offset < s.first {
		return 0, wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "the follower fell behind: the output is kept from offset %d, and it was at %d", s.first, f.offset)
	}
	n, err := s.copyAt(buffer[:min(uint64(len(buffer)), s.retained-f.offset)], f.offset)
	f.offset, f.progress = f.offset+uint64(n), time.Now()
	s.dropDrained()
	s.followed.signal()
	return n, err
}

// keepPace holds the writer of a tail back while it is too far ahead, until cut is closed.
func (s *Stream) keepPace(cut <-chan struct{}) {
	for s.tail != NoTail {
		s.mu.Lock()
		ahead, until := s.aheadUntil()
		if !ahead {
			s.mu.Unlock()
			return
		}
		followed := s.followed.wait()
		s.mu.Unlock()

		var gaveUp <-chan time.Time
		if !until.IsZero() {
			gaveUp = time.After(time.Until(until))
		}
		select {
		case <-followed:
		case <-gaveUp:
			return
		case <-cut:
			return
		}
	}
}

// aheadUntil reports whether the writer should wait, and its deadline, which is zero if there is none. It needs the lock.
func (s *Stream) aheadUntil() (ahead bool, until time.Time) {
	// The lead and the next read each get a quarter of the ceiling, which leaves half for what the pipe holds at a Cut.
	lead, patience := min(pipeLead, s.ceiling()/4), s.patience()
	if s.tail == TerminalTail {
		lead = min(lead, terminalLead)
	}
	switch fastest := s.fastestFollower(); {
	case s.followers == nil: // no follower has ever attached
		return s.retained > s.ceiling()/4, s.created.Add(patience)
	case fastest == nil:
		return false, time.Time{}
	case s.tail == TerminalTail:
		return s.retained-fastest.offset > lead, fastest.progress.Add(patience)
	default:
		return s.retained-fastest.offset > lead, time.Time{}
	}
}

// patience is how long the writer waits for a first follower.
func (s *Stream) patience() time.Duration {
	if s.tail == TerminalTail {
		return terminalPatience
	}
	return firstPatience
}

func (s *Stream) fastestFollower() (fastest *Follower) {
	for f := range s.followers {
		if fastest == nil || f.offset > fastest.offset {
			fastest = f
		}
	}
	return fastest
}

// An event wakes whoever waits for it, and costs nothing while nobody does. Its user's lock guards it.
type event struct{ happened chan struct{} }

func (e *event) wait() <-chan struct{} {
	if e.happened == nil {
		e.happened = make(chan struct{})
	}
	return e.happened
}

func (e *event) signal() {
	if e.happened != nil {
		close(e.happened)
		e.happened = nil
	}
}
