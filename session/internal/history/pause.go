package history

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// pauseTime without a change ends a step.
	pauseTime = time.Second
	// pollTime passes between looks at directories that have no watch.
	pollTime = 5 * time.Second
)

// A pauseTimer calls fire once it has not been set for a while. Until it is set, nothing wakes.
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
		// The changes went on in a new directory, which had no watch until now.
		h.pause.set(pauseTime)
		return
	} else if err == nil {
		_, err = h.conclude(caption{cause: eipv1.StepCause_PAUSE})
	}
	if err != nil {
		h.options.Log.Warn("cannot record a step", zap.Error(err))
	}
}
