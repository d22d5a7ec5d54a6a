package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/console"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const attachHelp = `Return to the program that run has started: to its screen, or to its output so far if it
has no terminal. Without a name, it is the one in this project's latest sandbox.

  ` + console.DetachKeys + `   detach
  ` + console.QuestionKeys + `   answer a host that waits

The exit code is the program's, also if it has ended meanwhile. It is 0 after you detach.`

func newAttachCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "attach [NAME]",
		Short:             "Return to an agent that is running",
		Long:              attachHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeName,
		RunE: signalled(func(cmd *cobra.Command, manager *sandbox.Manager, signals *run.Signals, args []string) error {
			ctx := cmd.Context()
			box, err := namedOrLatest(ctx, manager, args)
			if err != nil {
				return err
			}
			connection, err := box.Connect(ctx, sandbox.Use{})
			if err != nil {
				return err
			}
			defer connection.Close()
			process, err := task.FindProcess(ctx, box, connection)
			if errors.Is(err, task.ErrNoProcess) {
				return fmt.Errorf("%w: start it again with run, or see what it did with %s", err, commandOn("diff", box.Name))
			} else if err != nil {
				return err
			}
			v := &visit{box: box, connection: connection, signals: signals, returning: true}
			if process.IsRunning() {
				behind, err := task.Behind(ctx, box, connection.Session)
				if v.notice = warnBehind(behind); err != nil {
					tell("cannot tell whether the sandbox has your latest changes: %v", err)
				}
			}
			v.watchDenials(ctx)
			return v.attend(ctx, process)
		}),
	}
}

// A visit is the time that the user spends with a program of run's.
type visit struct {
	box        *sandbox.Sandbox
	connection *sandbox.Connection
	signals    *run.Signals
	// returning says that the program has been running.
	returning bool
	// notice is what the program's screen must not hide.
	notice  string
	denials *netpolicy.Denials
}

// watchDenials comes before the start. Whoever returns has not seen those so far.
func (v *visit) watchDenials(ctx context.Context) {
	if v.denials = netpolicy.AllDenials(v.connection.Session); !v.returning {
		v.denials = netpolicy.WatchDenials(ctx, v.connection.Session)
	}
}

// attend ends as the program does, after telling what it did.
func (v *visit) attend(ctx context.Context, process *task.Process) error {
	ended, err := v.follow(ctx, process)
	switch {
	case errors.Is(err, client.ErrDisconnected) && ctx.Err() == nil:
		return cmp.Or(v.box.CheckExpiry(), fmt.Errorf("%w\nThe sandbox has stopped or been replaced, or else %s returns to it", err, commandOn("attach", v.box.Name)))
	case errors.Is(err, console.ErrDetached), err != nil && ctx.Err() != nil:
		tell("%s runs on: %s returns to it", quote.Words(process.Name), commandOn("attach", v.box.Name))
		return context.Cause(ctx)
	case err != nil:
		return err
	}
	if err := errors.Join(process.RecordEnd(ctx), v.denials.In(v.box.Name).Report(ctx, os.Stderr), tellChanges(ctx, v.box, v.connection.Session)); err != nil {
		exit.Complain(err)
	}
	return run.ExitLike(ended)
}

func (v *visit) follow(ctx context.Context, process *task.Process) (*eipv1.ProcessInfo, error) {
	approver := approver{v.box, v.connection}
	if process.Terminal == nil || !console.IsPresent() {
		defer approver.announce(ctx)()
		return run.Pipe(ctx, process, v.signals)
	}
	if !v.returning {
		fmt.Fprintf(os.Stderr, "  %s detaches, and leaves it running\n", console.DetachKeys)
	}
	v.signals.LeaveToTerminal()
	return console.Attend(ctx, process, console.Options{Sandbox: v.box.Name, Returning: v.returning, Notice: v.notice, Approver: approver})
}
