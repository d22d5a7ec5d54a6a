package session

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/history"
)

// Commands can bring about so many steps at once by hooks, and as many by turns, and from then on one in each stepInterval.
const (
	maxStepBurst = 200
	stepInterval = 2 * time.Second
)

// A stepRation keeps commands from filling the history with steps. The zero value is full.
type stepRation struct {
	mu sync.Mutex
	// refilled is when it will be full again.
	refilled time.Time
}

func (r *stepRation) hasOne(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refilled.Sub(now) <= (maxStepBurst-1)*stepInterval
}

func (r *stepRation) takeOne(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refilled.Before(now) {
		r.refilled = now
	}
	r.refilled = r.refilled.Add(stepInterval)
}

// A stepper records the steps that commands bring about.
type stepper struct {
	history *history.History // nil unless the Device keeps one
	log     *zap.Logger
	// Hooks have a ration of their own, so that using it up leaves the turns.
	toolSteps, turnSteps stepRation
}

// endStep is for a step that a command has brought about. One that is refused or fails leaves its changes to the next.
func (s *stepper) endStep(ctx context.Context, ration *stepRation, cause eipv1.StepCause_Enum, label string) {
	if !ration.hasOne(time.Now()) {
		return
	}
	isRecorded, err := s.history.EndStep(ctx, cause, label)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot record a step", zap.Error(err))
	}
	// A failure counts too, or commands could fill the log.
	if isRecorded || err != nil {
		ration.takeOne(time.Now())
	}
}

// endTurn records what an agent has changed before its model hears of it.
func (s *stepper) endTurn(ctx context.Context, host string) {
	if slices.ContainsFunc(s.history.TurnHosts(), func(pattern string) bool { return namesHost(pattern, host) }) {
		s.endStep(ctx, &s.turnSteps, eipv1.StepCause_TURN, "")
	}
}

// namesHost takes a pattern as a policy has it, and goes by the name alone.
func namesHost(pattern, host string) bool {
	if name, _, err := net.SplitHostPort(pattern); err == nil {
		pattern = name
	}
	pattern = strings.ToLower(strings.TrimSuffix(pattern, "."))
	if suffix, isWildcard := strings.CutPrefix(pattern, "*"); isWildcard {
		return strings.HasSuffix(host, suffix)
	}
	return host == pattern
}
