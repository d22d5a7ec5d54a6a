package session

import (
	"context"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/freeze"
	"a13n-sandbox/proto/wire"
)

// A pause freezes a Session's processes. Its workers keep running, so files can be read and new commands started meanwhile.
type pause struct {
	mu sync.Mutex
	// frozen is nil unless the Session is paused.
	frozen *freeze.Frozen
}

// set freezes or thaws. It calls workerIDs only to freeze, and under mu, so that a closing Session is not frozen again.
func (p *pause) set(ctx context.Context, paused bool, workerIDs func() (pids []int, isOpen bool)) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch frozen := p.frozen; {
	case frozen != nil && !paused:
		frozen.Thaw()
		p.frozen = nil
	case frozen == nil && paused:
		workers, isOpen := workerIDs()
		if !isOpen {
			return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
		}
		p.frozen, err = freeze.Below(ctx, workers)
	}
	return err
}
