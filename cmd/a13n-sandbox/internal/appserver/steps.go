package appserver

import (
	"context"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/sandbox"
)

// recordStep makes one of the changes that none has yet, as log does, and returns the current one. The other calls make none.
func (*server) recordStep(ctx context.Context, in inside, _ target) (uint64, error) {
	log, err := in.box.Steps(ctx)
	return log.Current, err
}

type stepsParams struct {
	target
	window
}

// steps has the latest first.
func (*server) steps(ctx context.Context, in inside, p stepsParams) (part[sandbox.StepInfo], error) {
	log, err := in.box.RecordedSteps(ctx, in.Session)
	slices.Reverse(log.Steps)
	shown := cut(log.Steps, p.window)
	for i := range shown.Rows {
		shown.Rows[i].Sample = nil // step has it
	}
	return shown, err
}

type stepParams struct {
	target
	Number uint64 `json:"number"`
}

func (*server) step(ctx context.Context, in inside, p stepParams) (sandbox.StepInfo, error) {
	log, err := in.box.RecordedSteps(ctx, in.Session)
	if err != nil {
		return sandbox.StepInfo{}, err
	}
	for _, step := range log.Steps {
		if step.First <= p.Number && p.Number <= step.Number {
			return step, nil
		}
	}
	return sandbox.StepInfo{}, fmt.Errorf("the sandbox %q has no step %d", in.box.Name, p.Number)
}

type undoParams struct {
	target
	// To is nil to take back the last step or rollback.
	To   *uint64 `json:"to"`
	Kill bool    `json:"kill"`
}

type move struct {
	OfRollback bool   `json:"ofRollback"`
	To         uint64 `json:"to"`
	Restored   uint64 `json:"restored"`
	// TooLarge stay as they are, since the history had no room for them.
	TooLarge []string `json:"tooLarge"`
}

func (s *server) undo(ctx context.Context, box *sandbox.Sandbox, p undoParams) (move, error) {
	moved, err := box.Undo(ctx, sandbox.UndoOptions{To: p.To, Kill: p.Kill})
	if moved.OfRollback {
		s.links.drop(box.ID)
	}
	return move{moved.OfRollback, moved.To.Number, moved.Restored, moved.TooLarge}, err
}
