package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/plan"
	"a13n-sandbox/proto/client"
)

// A local is a command in a plain Session on this machine, as `exec --local` has it.
type local struct {
	command           run.Command
	daemon, directory string
}

func newLocal(command run.Command, directory string) (*local, error) {
	daemon, err := envd.Find()
	return &local{command, daemon, directory}, err
}

func (l *local) Describe(_ context.Context, p *plan.Plan) error {
	p.Add("payload", "none: it has this machine's files")
	p.Add("directory", plan.Quote(run.Resolve(l.directory, l.command.Directory)))
	p.Add("network", "this machine's")
	p.Add("limits", plan.Timeout(l.command.Timeout))
	p.Add("variables", plan.Quote(l.command.VariableNames()...))
	p.Add("launch", plan.Quote(l.daemon))
	return nil
}

func (l *local) Run(ctx context.Context) error {
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	session, finish, err := l.open(ctx)
	if err == nil {
		err = finish(l.command.Run(ctx, session, signals))
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (l *local) Start(ctx context.Context, streams client.Streams) (run.Process, error) {
	session, finish, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	return l.command.StartWith(ctx, session, streams, finish)
}

func (l *local) open(ctx context.Context) (_ *client.Session, finish func(error) error, _ error) {
	daemon, err := target.Local(ctx, target.LocalNeeds{Directory: l.directory, Timeout: l.command.Timeout})
	if err != nil {
		return nil, nil, err
	}
	finish = func(err error) error { return cmp.Or(err, daemon.Close()) }
	if err := daemon.CheckTimeout(l.command.Timeout); err != nil {
		return nil, nil, finish(err)
	}
	session, err := daemon.OpenSession(ctx, client.SessionOptions{})
	if err != nil {
		return nil, nil, finish(fmt.Errorf("open a Session: %w", err))
	}
	return session, finish, nil
}

func absoluteDirectory(path string) (string, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = errors.New("it is no directory")
	}
	if err != nil {
		return "", fmt.Errorf("cannot start in %q: %w", path, err)
	}
	return filepath.Abs(path)
}
