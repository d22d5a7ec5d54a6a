package task

import (
	"context"
	"errors"
	"io"
	"time"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// trialLabel marks the fork in which a Trial runs. Its value is the name of the original.
	trialLabel = "trial-of"
	// trialLife is when a fork goes whose Trial was killed.
	trialLife = 24 * time.Hour
)

// A Trial is a command that judges a sandbox's work.
type Trial struct {
	// Argv is empty to run nothing.
	Argv []string
	// Directory is relative to the workspace.
	Directory string
	Variables map[string]string
	// Timeout is zero for none.
	Timeout time.Duration
	// Output gets stdout and stderr.
	Output io.Writer
}

// An Assessment is how a sandbox has done.
type Assessment struct {
	Stat review.Stat
	// IsUnfinished says that its program still runs.
	IsUnfinished bool
	// Ended is how the Trial did, or nil if there was none.
	Ended    *eipv1.ProcessInfo
	Duration time.Duration
}

// Assess measures the sandbox's change, and runs the Trial in a fork that it then deletes, so that the Trial leaves nothing
// behind. With a [*StartError], the Assessment has all but the Trial.
func Assess(ctx context.Context, box *sandbox.Sandbox, trial Trial) (a Assessment, err error) {
	connection, err := box.Connect(ctx, sandbox.Use{})
	if err != nil {
		return a, err
	}
	defer connection.Close()
	if process, err := FindProcess(ctx, box, connection); err == nil {
		a.IsUnfinished = process.IsRunning()
	}
	if a.Stat, err = review.Of(box, connection.Session).Stat(ctx, review.Selection{}); err != nil || len(trial.Argv) == 0 {
		return a, err
	}
	fork, err := box.ForkBriefly(ctx, "trial-"+sandbox.RandomWord(), map[string]string{trialLabel: box.Name}, trialLife+trial.Timeout)
	if err != nil {
		return a, err
	}
	defer func() {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		err = errors.Join(err, fork.Delete(ctx))
	}()
	a.Ended, a.Duration, err = trial.run(ctx, fork)
	return a, err
}

func (t Trial) run(ctx context.Context, fork *sandbox.Sandbox) (*eipv1.ProcessInfo, time.Duration, error) {
	if fork.AskMs > 0 { // nobody would see the question
		if err := fork.Amend(ctx, sandbox.Amendment{AskMs: new(uint64(0))}); err != nil {
			return nil, 0, err
		}
	}
	connection, err := fork.Connect(ctx, sandbox.Use{})
	if err != nil {
		return nil, 0, err
	}
	defer connection.Close()
	request, err := newCommand(ctx, connection.Session, agent.Command{Argv: t.Argv}, t.Directory, t.Variables)
	if err != nil {
		return nil, 0, err
	}
	if t.Timeout > 0 {
		request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(max(t.Timeout.Milliseconds(), 1)))}
	}
	start := time.Now()
	process, err := connection.Session.Start(ctx, request, client.Streams{Stdout: t.Output, Stderr: t.Output})
	if err != nil {
		return nil, 0, &StartError{programPath(request.GetCwd(), t.Argv[0]), err}
	}
	ended, err := process.Wait()
	return ended, time.Since(start), err
}
