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
	// rereadBytes are kept behind a drained tail's slowest follower.
	// That is more than the buffers on the way to a Host hold, so a Host that reconnects misses nothing.
	rereadBytes = 16 << 20
)

// ceiling returns the most that the stream holds at once.
func (s *Stream) ceiling() uint64 {
	if s.tail == TerminalTail {
		return min(s.store.options.StreamBytes, terminalTailBytes)
	}
	return s.store.options.StreamBytes
}

// chargeTail makes room for n more bytes. What the ceiling or the meter does not allow it records in owed, as old bytes to drop.
// It reports false if there is no room even then.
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

// dropOwed drops the old bytes that chargeTail recorded in owed, once the new bytes are stored. It needs the lock.
func (s *Stream) dropOwed() {
	s.store.freeExtents(s.dropUpTo(min(s.first+s.owed, s.retained)))
	s.owed = 0
}

// dropDrained frees the bytes that lie more than rereadBytes behind every follower, if all followers have asked for Drain. It needs the lock.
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
	// Reuse these extents for the next bytes, so that the kernel need not free their pages and clear new ones.
	for len(passed) > 0 && s.capacity()-s.retained <= pipeLead {
		s.extents, passed = append(s.extents, passed[0]), passed[1:]
	}
	s.store.freeExtents(passed)
}

// Spare returns how many of a tail's oldest bytes could be dropped.
// That excludes those that its fastest follower has yet to read, and all of them while it waits for a first follower.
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

// Shorten drops half of the tail's Spare bytes, to make room in the spool.
func (s *Stream) Shorten() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if spare := s.spare(); spare > 0 {
		s.store.freeExtents(s.giveUp((spare + 1) / 2))
	}
}

// giveUp drops that many of the oldest bytes, returns them to the meter, and returns the extents that are now unused.
func (s *Stream) giveUp(oldest uint64) (passed []int64) {
	s.store.meter.Give(oldest)
	return s.dropUpTo(s.first + oldest)
}

// dropUpTo drops the bytes before first, and returns the extents that are now unused.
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
