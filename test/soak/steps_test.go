//go:build linux

package soak

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// stepsBudget makes the history merge old steps throughout the run.
const stepsBudget = 32 << 20

// steps are a daemon's history. It belongs to the Device, so one player at a time uses it.
type steps struct {
	workspace string

	mu sync.Mutex
	// isUnsure says that the last task was interrupted, and that a move of its own may still come.
	isUnsure bool
}

// undo records two steps, goes back to the first, and forward again. Meanwhile the requests of other Sessions end steps too.
func (p *player) undo(ctx context.Context) (err error) {
	s := &p.daemon.steps
	s.mu.Lock()
	defer s.mu.Unlock()
	wasUnsure := s.isUnsure
	defer func() { s.isUnsure = err != nil }()

	start := &eipv1.HistoryStartParams{Workspace: s.workspace, TurnHosts: []string{"bound.test"}, BudgetBytes: stepsBudget}
	if _, err := p.HistoryStart(ctx, start); err != nil {
		return err
	}
	path := filepath.Join(s.workspace, "file")
	var versions [2]struct {
		digest string
		step   uint64
	}
	for i := range versions {
		data := append(p.noise(), p.word()...)
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
		recorded, err := p.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND})
		if err != nil {
			return err
		}
		versions[i].digest, versions[i].step = digest(data), recorded.GetCurrent().GetNumber()
	}
	for _, version := range versions {
		if _, err := p.HistoryMove(ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: version.step}); err != nil {
			return err
		}
		restored, _ := os.ReadFile(path)
		if err := expect("the restored file", digest(restored), version.digest); err != nil && !wasUnsure {
			return err
		}
	}
	return nil
}
