package history

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// pauseTime is how long the files must stay unchanged to end a step.
	pauseTime = time.Second
	// pollTime is the interval between scans of directories that have no watch.
	pollTime = 5 * time.Second
)

// A pauseTimer calls fire when the delay of the last set has passed. It has no timer before the first set.
type pauseTimer struct {
	fire func()

	mu    sync.Mutex
	timer *time.Timer
}

func (p *pauseTimer) set(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		p.timer = time.AfterFunc(after, p.fire)
	} else {
		p.timer.Reset(after)
	}
}

func (p *pauseTimer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
}

func (h *History) endsOnPause() bool {
	current := h.published.Load()
	return current != nil && current.onPause
}

func (h *History) noteActivity() {
	if h.endsOnPause() {
		h.pause.set(pauseTime)
	}
}

func (h *History) pollIfUnwatched() {
	if h.endsOnPause() && len(h.files.unwatched) > 0 {
		h.pause.set(pollTime)
	}
}

func (h *History) endPause() {
	ctx := context.Background()
	if !h.endsOnPause() || h.lockBegun(ctx) != nil {
		return
	}
	defer h.unlock()
	began := time.Now()
	latest, err := h.refresh(ctx, h.budget)
	if err == nil && began.Sub(latest) < pauseTime*9/10 && latest.Before(time.Now()) {
		// The files are still changing, in a new directory that had no watch until this pass.
		h.pause.set(pauseTime)
		return
	} else if err == nil {
		_, err = h.conclude(caption{cause: eipv1.StepCause_PAUSE})
	}
	if err != nil {
		h.options.Log.Warn("cannot record a step", zap.Error(err))
	}
}
