package session

import (
	"context"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/freeze"
	"a13n-sandbox/proto/wire"
)

// A pause holds a Session's processes still. Its workers go on, so files can be read meanwhile, and a new command runs.
type pause struct {
	mu sync.Mutex
	// frozen is nil unless the Session is paused.
	frozen *freeze.Frozen
}

// setPaused serves process.pause.
func (s *Session) setPaused(ctx context.Context, paused bool) (err error) {
	if s.primary != nil {
		return s.primary.setPaused(ctx, paused)
	}
	s.pause.mu.Lock()
	defer s.pause.mu.Unlock()
	switch frozen := s.pause.frozen; {
	case frozen != nil && !paused:
		frozen.Thaw()
		s.pause.frozen = nil
	case frozen == nil && paused:
		workers, isOpen := s.workerIDs()
		if !isOpen {
			return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
		}
		s.pause.frozen, err = freeze.Below(ctx, workers)
	}
	return err
}

// workerIDs returns the PIDs of the Session's worker and of its companions'.
func (s *Session) workerIDs() (pids []int, isOpen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for companion := range s.companions {
		pids = append(pids, companion.worker.process.pid)
	}
	return append(pids, s.worker.process.pid), !s.closing
}
