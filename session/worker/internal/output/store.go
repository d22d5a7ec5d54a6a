// Package output keeps what commands print: in memory while it is small, and in
// the Session's spool file past that.
package output

import (
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/quota"
)

const (
	// The first headBytes of each stream stay in memory, up to memoryBytes for the whole Session.
	headBytes   = 64 << 10
	memoryBytes = 16 << 20
	// extentBytes is the unit in which streams share the spool file. It is sparse,
	// so an extent costs only what is written to it.
	extentBytes = 1 << 20
)

// A Meter limits the bytes that all of a Store's streams retain together.
type Meter interface {
	Take(n uint64) bool
	Give(n uint64)
}

// Options bound a Store's streams.
type Options struct {
	StreamBytes, PreviewBytes uint64
	// TotalBytes, unless zero, caps the bytes ever written to all streams together.
	TotalBytes uint64
}

// A Store holds one Session's streams. One file serves them all, so that
// thousands of them cost one descriptor.
type Store struct {
	options Options
	meter   Meter
	memory  *quota.Pool
	spool   *os.File
	// given counts the bytes ever written, for TotalBytes.
	given atomic.Uint64

	mu   sync.Mutex
	free []int64 // offsets of extents to use again
	end  int64
}

// NewStore returns a Store that spills to spool, an empty file.
func NewStore(spool *os.File, meter Meter, options Options) *Store {
	return &Store{options: options, meter: meter, memory: quota.New(memoryBytes), spool: spool}
}

// admit returns the part of data that is within TotalBytes.
func (s *Store) admit(data []byte) []byte {
	total, n := s.options.TotalBytes, uint64(len(data))
	if total == 0 {
		return data
	}
	before := s.given.Add(n) - n
	return data[:min(n, total-min(before, total))]
}

func (s *Store) takeExtent() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.free) - 1; last >= 0 {
		offset := s.free[last]
		s.free = s.free[:last]
		return offset
	}
	s.end += extentBytes
	return s.end - extentBytes
}

func (s *Store) freeExtents(offsets []int64) {
	for _, offset := range offsets {
		// Where holes cannot be punched, reuse alone bounds the file.
		_ = unix.Fallocate(int(s.spool.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, extentBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, offsets...)
}
