package output

import "time"

// A Tail makes a stream drop its oldest bytes at the ceiling, instead of its newest.
type Tail int

const (
	// NoTail keeps the head.
	NoTail Tail = iota
	// PipeTail holds the writer back before its fastest follower would lose a byte.
	PipeTail
	// TerminalTail keeps the writer near its fastest follower, so that Ctrl-C shows
	// at once, but never waits long for one that has stopped reading.
	TerminalTail
)

const (
	// terminalTailBytes is plenty of scrollback, and lets many terminals share the spool.
	terminalTailBytes = 16 << 20
	// rereadBytes are kept behind a drained tail's slowest follower. That is more than
	// the buffers on the way to a Host hold, so one that loses its connection misses nothing.
	rereadBytes = 16 << 20
)

// ceiling returns the most that the stream holds at once.
func (s *Stream) ceiling() uint64 {
	if s.tail == TerminalTail {
		return min(s.store.options.StreamBytes, terminalTailBytes)
	}
	return s.store.options.StreamBytes
}

// chargeTail pays for n more bytes with old ones where it has to. It reports
// false if the spool has no room even then.
func (s *Stream) chargeTail(n uint64) bool {
	s.mu.Lock()
	held := s.retained - s.first
	s.mu.Unlock()
	grow := min(n, s.ceiling()-min(held, s.ceiling()))
	if grow > 0 && !s.store.meter.Take(grow) {
		if held < n {
			return false
		}
		grow = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owed = n - grow
	return true
}

// dropOwed drops what chargeTail paid with, once the new bytes are in. It needs the lock.
func (s *Stream) dropOwed() {
	s.store.freeExtents(s.dropUpTo(min(s.first+s.owed, s.retained)))
	s.owed = 0
}

// dropDrained frees what every follower has long passed and does not want kept,
// to make room for what is to come. It needs the lock.
func (s *Stream) dropDrained() {
	if s.tail == NoTail || s.complete {
		return
	}
	slowest := s.retained
	for f := range s.followers {
		if f.behind == Keep {
			return
		}
		slowest = min(slowest, f.offset)
	}
	if slowest <= s.first+rereadBytes {
		return
	}
	passed := s.giveUp(slowest - rereadBytes - s.first)
	// The next bytes overwrite these, which spares the kernel freeing pages and clearing others.
	for len(passed) > 0 && s.capacity()-s.retained <= pipeLead {
		s.extents, passed = append(s.extents, passed[0]), passed[1:]
	}
	s.store.freeExtents(passed)
}

// Spare returns how many of its oldest bytes a tail could do without: none that
// its fastest follower, or the first one that it waits for, has yet to read.
func (s *Stream) Spare() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spare()
}

func (s *Stream) spare() uint64 {
	if s.tail == NoTail || s.released || s.followers == nil && time.Since(s.created) < s.patience() {
		return 0
	}
	upTo := s.retained - min(s.retained, extentBytes, s.ceiling()/4)
	if fastest := s.fastestFollower(); fastest != nil {
		upTo = min(upTo, fastest.offset)
	}
	return upTo - min(upTo, s.first)
}

// Shorten gives the spool back half of what the tail can spare.
func (s *Stream) Shorten() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if spare := s.spare(); spare > 0 {
		s.store.freeExtents(s.giveUp((spare + 1) / 2))
	}
}

// giveUp is dropUpTo for bytes that pay for no new ones.
func (s *Stream) giveUp(oldest uint64) (passed []int64) {
	s.store.meter.Give(oldest)
	return s.dropUpTo(s.first + oldest)
}

// dropUpTo returns the extents that the stream has left behind.
func (s *Stream) dropUpTo(first uint64) (passed []int64) {
	if s.first = first; s.first < s.headEnd {
		return nil
	}
	s.store.memory.Give(uint64(len(s.head)))
	s.head = nil
	behind := int((s.first-s.headEnd)/extentBytes) - s.droppedExtents
	passed, s.extents, s.droppedExtents = s.extents[:behind], s.extents[behind:], s.droppedExtents+behind
	return passed
}
