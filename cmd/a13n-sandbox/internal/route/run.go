package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Run runs the command as if it were this program, and removes the sandbox.
func (l *Launch) Run(ctx context.Context) (err error) {
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if l.window != nil {
		return l.runInWindow(ctx, os.Stdout, os.Stderr)
	}
	var export *destination
	if path := l.archives.Export; path != "" {
		if export, err = openDestination(path); err != nil {
			return fmt.Errorf("cannot export to %s: %w", path, err)
		}
		defer export.close()
	}
	connection, remove, err := l.open(ctx, os.Stderr)
	if err != nil {
		return err
	}
	ending := l.work(ctx, connection, signals, export)
	return afterwards(ending, remove())
}

// Start starts the command on streams, and touches nothing of this process: not its stdio, directory or signals.
// The end of ctx kills the command. A nil Stdin is empty. The caller must call Wait, which removes the sandbox.
func (l *Launch) Start(ctx context.Context, streams client.Streams) (run.Process, error) {
	stderr := cmp.Or(streams.Stderr, io.Discard)
	if l.window != nil {
		return l.startInWindow(ctx, stderr)
	}
	connection, remove, err := l.open(ctx, stderr)
	if err != nil {
		return nil, err
	}
	process, err := l.command(connection).StartWith(ctx, connection.Session, streams, func(err error) error {
		if err == nil {
			err = netpolicy.ReportDenied(ctx, connection.Session, stderr)
		}
		return cmp.Or(explainNotFound(err, connection), remove())
	})
	if refusal, ok := errors.AsType[*exit.Error](err); ok && refusal.Cause != nil {
		err = refusal.Cause
	}
	return process, err
}

// open makes the sandbox, and writes to notes what the user might not expect of it.
func (l *Launch) open(ctx context.Context, notes io.Writer) (_ *sandbox.Connection, remove func() error, _ error) {
	once := l.plan.Once
	connection, remove, err := l.manager.Once(ctx, l.plan, sandbox.Use{Commands: true, User: once.User})
	if err != nil {
		return nil, nil, err
	}
	err = envd.CheckTimeout(once.Timeout, connection.Device.Descriptor().GetLimits().GetMaxOperationDurationMs())
	if err == nil && l.project != nil {
		connection.Stage, err = l.project.send(ctx, connection.Session)
	}
	for _, note := range connection.Notes {
		if err == nil {
			_, err = fmt.Fprintln(notes, "a13n-sandbox:", exit.Printable(note))
		}
	}
	if err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return connection, remove, nil
}

func (l *Launch) command(connection *sandbox.Connection) *run.Command {
	once := l.plan.Once
	command := &run.Command{Argv: once.Argv, Directory: connection.Directory, Timeout: once.Timeout, Terminal: once.Terminal}
	for _, variables := range []map[string]string{connection.Environment, once.Variables} {
		for name, value := range variables {
			command.Variables = append(command.Variables, name+"="+value)
		}
	}
	return command
}

// work takes a nil export for none.
func (l *Launch) work(ctx context.Context, connection *sandbox.Connection, signals *run.Signals, export *destination) error {
	session := connection.Session
	if path := l.archives.Import; path != "" {
		if err := importChanges(ctx, session, path); err != nil {
			return fmt.Errorf("cannot import %s: %w", path, err)
		}
	}
	ending := l.command(connection).Run(ctx, session, signals)
	// With an error of the daemon's the command may never have run, and an export would only empty the archive.
	if _, refused := errors.AsType[*eipv1.Error](ending); refused || ctx.Err() != nil || errors.Is(ending, client.ErrDisconnected) {
		if export != nil {
			exit.Complain(fmt.Errorf("nothing is exported, and %s is as it was", l.archives.Export))
		}
		return ending
	}
	ending = afterwards(ending, netpolicy.ReportDenied(ctx, session, os.Stderr))
	if refusal, ok := errors.AsType[*exit.Error](ending); ok && refusal.Cause != nil && (refusal.Code == exit.NotFound || refusal.Code == exit.CannotRun) {
		return explainNotFound(refusal, connection)
	}
	if export != nil {
		if err := exportChanges(ctx, session, export); err != nil {
			exit.Report(ending)
			return fmt.Errorf("cannot export to %s, which is as it was: %w", l.archives.Export, err)
		}
	}
	return ending
}

// afterwards returns what to end with when tidying up fails: the first failure decides, and neither goes unsaid.
func afterwards(first, second error) error {
	if first == nil {
		return second
	}
	if second != nil && !errors.Is(first, client.ErrDisconnected) { // which has the same cause
		exit.Complain(second)
	}
	return first
}

// explainNotFound gives the refusal of a program that the machine has, and the sandbox hides, that cause.
func explainNotFound(err error, connection *sandbox.Connection) error {
	if refusal, ok := errors.AsType[*exit.Error](err); ok && refusal.Cause != nil && refusal.Code == exit.NotFound && connection.WhyMissing != nil {
		if why := connection.WhyMissing(); why != "" {
			refusal.Cause = errors.New(why)
		}
	}
	return err
}
