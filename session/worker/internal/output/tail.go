package output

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

// terminalTailBytes is plenty of scrollback, and lets many terminals share the spool.
const terminalTailBytes = 16 << 20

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
	s.first, s.owed = min(s.first+s.owed, s.retained), 0
	if s.first < s.headEnd {
		return
	}
	s.store.memory.Give(uint64(len(s.head)))
	s.head = nil
	behind := int((s.first-s.headEnd)/extentBytes) - s.droppedExtents
	s.store.freeExtents(s.extents[:behind])
	s.extents, s.droppedExtents = s.extents[behind:], s.droppedExtents+behind
}
