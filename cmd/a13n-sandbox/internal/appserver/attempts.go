package appserver

import (
	"context"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
)

// attempts returns all at the same task.
func (s *server) attempts(ctx context.Context, box *sandbox.Sandbox, _ target) ([]summary, error) {
	all, err := task.AttemptsBeside(ctx, s.manager, box)
	return each(all, summarize), err
}

type assessParams struct {
	target
	// Script, unless it is empty, is run by a shell in a fork that is then deleted.
	Script string `json:"script"`
}

type assessment struct {
	Changes      changeList `json:"changes"`
	IsUnfinished bool       `json:"isUnfinished"`
	// The rest is of the Script.
	Ending  string   `json:"ending,omitempty"`
	Seconds float64  `json:"seconds"`
	Output  []string `json:"output"`
}

func (*server) assess(ctx context.Context, box *sandbox.Sandbox, p assessParams) (assessment, error) {
	if box.Err != nil {
		return assessment{}, box.Err
	}
	var output setupLog
	trial := task.Trial{Output: &output}
	if p.Script != "" {
		trial.Argv = []string{"/bin/sh", "-c", p.Script}
	}
	assessed, err := task.Assess(ctx, box, trial)
	written := output.since(0)
	result := assessment{Changes: changeListOf(assessed.Stat), IsUnfinished: assessed.IsUnfinished, Seconds: assessed.Duration.Seconds(), Output: written.Lines}
	if written.Unfinished != "" {
		result.Output = append(result.Output, written.Unfinished)
	}
	if assessed.Ended != nil {
		result.Ending = run.DescribeEnding(assessed.Ended)
	}
	return result, err
}
