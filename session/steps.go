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

// Commands can cause maxStepBurst steps at once by hooks, and as many by turns. After that they can cause one of each per stepInterval.
const (
	maxStepBurst = 200
	stepInterval = 2 * time.Second
)

// A stepRation is a token bucket that keeps commands from filling the history with steps. The zero value is full.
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
	history *history.History // nil unless the Device keeps a history
	log     *zap.Logger
	// Hooks and turns are limited separately, so that a flood of hooks does not stop turns from being recorded.
	toolSteps, turnSteps stepRation
}

// endStep records a step that a command has caused. If the ration is used up or recording fails, the changes go into the next step.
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

// endTurn ends a step if host is one of the history's turn hosts, so that an
// agent's changes are recorded before its next request reaches the model.
func (s *stepper) endTurn(ctx context.Context, host string) {
	if slices.ContainsFunc(s.history.TurnHosts(), func(pattern string) bool { return namesHost(pattern, host) }) {
		s.endStep(ctx, &s.turnSteps, eipv1.StepCause_TURN, "")
	}
}

// namesHost reports whether a policy's host pattern matches host. It ignores the pattern's port.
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
