package output

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// ErrLimit means that a stream dropped bytes to stay within a limit.
var ErrLimit = errors.New("the output limit was reached")

var errSpool = errors.New("cannot spool the output in the daemon's runtime directory")

// A Stream is an append-only range of bytes, with one writer and any readers.
// What it keeps never has a gap: it drops either all that is new, or with a Tail what is old.
type Stream struct {
	store     *Store
	reference string
	tail      Tail
	created   time.Time
	completed chan struct{}

	mu sync.Mutex
	// The bytes from first to retained are kept.
	first, retained, produced uint64
	owed                      uint64 // old bytes to drop once the current append has stored its new ones
	head                      []byte // the bytes up to headEnd; nil once a tail has dropped them all
	headEnd                   uint64
	extents                   []int64 // where the rest is in the spool
	droppedExtents            int
	loss                      error // why the stream lacks its end
	complete, released        bool
	grew, followed            event
	followers                 map[*Follower]struct{}
}

// NewStream returns an empty Stream.
func (s *Store) NewStream(reference string, tail Tail) *Stream {
	return &Stream{store: s, reference: reference, tail: tail, created: time.Now(), completed: make(chan struct{})}
}

// Reference returns the name by which the Host knows the stream.
func (s *Stream) Reference() string { return s.reference }

// Completed is closed when nothing more can arrive.
func (s *Stream) Completed() <-chan struct{} { return s.completed }

// Loss tells why the stream lacks something, if it does.
func (s *Stream) Loss() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loss
}

// append retains as much of data as it may, and returns the stream's loss.
func (s *Stream) append(data []byte) error {
	s.mu.Lock()
	loss, room := s.loss, s.store.options.StreamBytes-s.retained
	s.mu.Unlock()

	admitted := s.store.admit(data)
	keep, charge := admitted, s.chargeTail
	if s.tail == NoTail {
		keep, charge = keep[:min(uint64(len(keep)), room)], s.store.meter.Take
	}
	switch {
	case loss != nil:
		keep = nil
	case !charge(uint64(len(keep))):
		keep, loss = nil, fmt.Errorf("%w: running commands fill the spool (max_spool_bytes)", ErrLimit)
	case len(keep) < len(admitted):
		loss = fmt.Errorf("%w: a stream may have %d bytes (max_output_bytes_per_stream)", ErrLimit, s.store.options.StreamBytes)
	case len(keep) < len(data):
		loss = fmt.Errorf("%w: the Session's commands may print %d bytes in all (output_bytes)", ErrLimit, s.store.options.TotalBytes)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.produced += uint64(len(data))
	if rest, err := s.retain(keep); err != nil {
		unowed := min(s.owed, uint64(len(rest)))
		s.owed -= unowed
		s.store.meter.Give(uint64(len(rest)) - unowed)
		loss = fmt.Errorf("%w: %w", errSpool, err)
	}
	if s.owed > 0 {
		s.dropOwed()
	}
	s.loss = loss
	s.grew.signal()
	return loss
}

// retain stores data, and on an error returns the part that it could not.
func (s *Stream) retain(data []byte) (rest []byte, err error) {
	if n := min(len(data), headBytes-len(s.head)); s.first == 0 && s.retained == s.headEnd && s.store.memory.Take(uint64(n)) {
		s.head, data = append(s.head, data[:n]...), data[n:]
		s.retained += uint64(n)
		s.headEnd = s.retained
	}
	for len(data) > 0 {
		if s.retained == s.capacity() {
			s.extents = append(s.extents, s.store.takeExtent())
		}
		offset, room := s.locate(s.retained)
		n, err := s.store.spool.WriteAt(data[:min(len(data), room)], offset)
		s.retained += uint64(n)
		if data = data[n:]; err != nil {
			return data, cause(err)
		}
	}
	return nil, nil
}

// capacity returns the offset at which the stream's last extent ends.
func (s *Stream) capacity() uint64 {
	return s.headEnd + uint64(s.droppedExtents+len(s.extents))*extentBytes
}

// locate finds a byte past the head in the spool, and tells how much of its extent follows.
func (s *Stream) locate(position uint64) (offset int64, room int) {
	position -= s.headEnd
	within := int(position % extentBytes)
	return s.extents[int(position/extentBytes)-s.droppedExtents] + int64(within), extentBytes - within
}

// cause strips the name of the spool file, which means nothing to a Host.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// finish marks the stream complete. loss is nil if its writers all closed it.
func (s *Stream) finish(loss error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loss == nil {
		s.loss = loss
	}
	s.complete = true
	s.grew.signal()
	close(s.completed)
}

// Complete ends a stream that has no Pump.
func (s *Stream) Complete() { s.finish(nil) }

// Info describes the stream as it is now.
func (s *Stream) Info() *eipv1.OutputInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info()
}

func (s *Stream) info() *eipv1.OutputInfo {
	return &eipv1.OutputInfo{
		Reference:        s.reference,
		ProducerComplete: s.complete,
		ContentComplete:  s.complete && s.loss == nil && s.first == 0,
		FirstOffset:      s.first,
		ProducedBytes:    s.produced,
		RetainedBytes:    s.retained,
		Preview:          s.preview(),
	}
}

// preview returns the stream's first bytes. It returns fewer if the spool cannot be read, and Read then reports the error.
func (s *Stream) preview() []byte {
	if s.released {
		return s.head
	}
	if s.first > 0 {
		return nil
	}
	preview, _ := s.bytes(0, s.store.options.PreviewBytes)
	return preview
}

// Await returns when the stream has a byte at start or never will, or when ctx ends.
func (s *Stream) Await(ctx context.Context, start uint64) {
	for ctx.Err() == nil {
		s.mu.Lock()
		if start != s.retained || s.complete {
			s.mu.Unlock()
			return
		}
		grew := s.grew.wait()
		s.mu.Unlock()
		select {
		case <-grew:
		case <-ctx.Done():
		}
	}
}

// Read returns up to limit bytes from start, or from the oldest kept, with the description that held at that moment.
func (s *Stream) Read(start, limit uint64) (*eipv1.OutputReadResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkStart(start); err != nil {
		return nil, err
	}
	start = max(start, s.first)
	data, err := s.bytes(start, limit)
	if err != nil {
		return nil, err
	}
	return &eipv1.OutputReadResult{StartOffset: start, NextOffset: start + uint64(len(data)), Data: data, Output: s.info()}, nil
}

func (s *Stream) checkStart(start uint64) error {
	switch {
	case s.released:
		return wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "the output has been released")
	case start > s.retained:
		return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "start_offset %d lies past the %d bytes retained", start, s.retained)
	default:
		return nil
	}
}

// bytes may return a slice of the head, whose bytes never change.
func (s *Stream) bytes(start, limit uint64) ([]byte, error) {
	end := start + min(limit, s.retained-start)
	if end <= uint64(len(s.head)) {
		return s.head[start:end:end], nil
	}
	data := make([]byte, end-start)
	n, err := s.copyAt(data, start)
	return data[:n], err
}

// copyAt fills data with kept bytes.
func (s *Stream) copyAt(data []byte, start uint64) (int, error) {
	done := copy(data, s.head[min(start, uint64(len(s.head))):])
	for done < len(data) {
		offset, room := s.locate(start + uint64(done))
		n, err := s.store.spool.ReadAt(data[done:min(len(data), done+room)], offset)
		if done += n; err != nil {
			return done, wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "cannot read the spool: %v", cause(err))
		}
	}
	return done, nil
}

// Release frees a complete stream's bytes. It must be called once. The preview
// stays, for a call that found the stream just before it was evicted.
func (s *Stream) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	preview := s.preview()
	s.store.memory.Give(uint64(len(s.head)))
	s.store.freeExtents(s.extents)
	s.store.meter.Give(s.retained - s.first)
	s.head, s.extents, s.released = preview, nil, true
}
