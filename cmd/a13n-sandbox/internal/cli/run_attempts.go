package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
)

// runAttempts ends as the first attempt that failed did.
func runAttempts(ctx context.Context, manager *sandbox.Manager, signals *run.Signals, request task.Request, count int) error {
	if len(request.Words) == 0 {
		return errors.New("attempts have no terminal, so give the agent its task after --, as in: run --attempts 3 claude -- -p 'fix the tests'")
	}
	progress := &lateProgress{name: request.Project}
	request.Progress = progress.Add
	tasks, err := task.OpenAttempts(tellingOfWaits(ctx), manager, request, count)
	if progress.Finish(err); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	var names []string
	for _, t := range tasks {
		defer t.Close()
		names = append(names, t.Sandbox.Name)
	}
	tell("made %s, each with a copy of %s", quote.Words(names...), quote.Words(request.Project))
	tellExposure(tasks[0])
	var processes []*task.Process
	for _, t := range tasks {
		defer approver{t.Sandbox, t.Connection}.announce(ctx)()
		process, err := t.Start(ctx)
		if err != nil {
			return errors.Join(explainStart(ctx, t, err), task.Discard(ctx, tasks))
		}
		processes = append(processes, process)
	}
	endings, err := run.PipeAll(ctx, processes, names, signals)
	if err != nil {
		tell("those that have not ended run on: attach returns to one, and compare shows all")
		return cmp.Or(context.Cause(ctx), err)
	}

	var (
		rows    []comparison
		outcome error
	)
	for i, t := range tasks {
		denied := run.NewLabelled(os.Stderr, names[i])
		if err := errors.Join(processes[i].RecordEnd(ctx), netpolicy.AllDenials(t.Connection.Session).In(t.Sandbox.Name).Report(ctx, denied)); err != nil {
			exit.Complain(err)
		}
		assessed, err := task.Assess(ctx, t.Sandbox, task.Trial{})
		assessed.Ended = endings[i]
		rows, outcome = append(rows, newComparison(names[i], assessed, err)), cmp.Or(outcome, run.ExitLike(endings[i]))
	}
	if err := printComparisons(os.Stderr, rows); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr)
	return cmp.Or(printTable(os.Stderr, [][]string{
		{"  a13n-sandbox compare -- COMMAND", "runs your tests in each"},
		{"  a13n-sandbox diff NAME", "shows the changes of one"},
		{"  a13n-sandbox apply NAME", "brings them into your project"},
	}), outcome)
}
