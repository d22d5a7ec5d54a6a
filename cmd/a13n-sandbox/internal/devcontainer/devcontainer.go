// Package devcontainer runs one command in a fresh copy of a project's dev
// container, through the devcontainer CLI, and removes the container afterwards.
package devcontainer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/term"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/plan"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/proto/client"
)

// Install is how to get the CLI.
const Install = "install the devcontainer CLI: npm install -g @devcontainers/cli"

// A Launch is a command and its project. Nothing of it exists until Run or Start.
type Launch struct {
	command run.Command // its Directory is relative to the project's folder, or absolute
	project project
	config  *config
	cli     string
	engine  *engine.Engine
}

// New finds the project that directory is in, and the programs that run it.
// choice names a folder in its .devcontainer, or is empty for its default or only dev container.
func New(command run.Command, directory, choice string) (*Launch, error) {
	cli, err := exec.LookPath("devcontainer")
	if err != nil {
		return nil, errors.New("devcontainer is not on PATH: " + Install)
	}
	l := &Launch{command: command, cli: cli}
	config, err := userconfig.Load()
	if err != nil {
		return nil, err
	}
	if l.engine, err = engine.Find(config.Engine); err != nil {
		return nil, err
	}
	// As Git does: the folders above a link are not those above its directory.
	if directory, err = filepath.EvalSymlinks(directory); err != nil {
		return nil, err
	}
	if l.project, err = findProject(directory, choice); err != nil {
		return nil, err
	}
	if l.config, err = readConfig(l.project.config); err != nil {
		return nil, err
	}
	if !filepath.IsAbs(command.Directory) {
		below, _ := filepath.Rel(l.project.folder, directory) // cannot fail: both are absolute
		l.command.Directory = filepath.Join(below, command.Directory)
	}
	if slices.Contains(command.VariableNames(), "") {
		return nil, errors.New("a variable needs a name")
	}
	return l, nil
}

// Describe adds the launch to p. It does not start the CLI, which would write its caches.
func (l *Launch) Describe(_ context.Context, p *plan.Plan) error {
	p.Add("payload", plan.Quote(l.project.folder)+" itself, mounted as the project says: changes are real")
	p.Add("project", plan.Quote(l.project.config))
	p.Add("directory", plan.Quote(l.command.Directory))
	p.Add("network", "as the project says")
	p.Add("limits", plan.Timeout(l.command.Timeout))
	p.Add("variables", plan.Quote(l.command.VariableNames()...))
	l.config.describe(p)
	p.Add("launch", plan.Quote(l.arguments("up", "RUN")...))
	p.Add("then", "devcontainer exec for the environment, and "+plan.Quote(l.engine.Name())+" exec and rm")
	return nil
}

// arguments start a command of the CLI. With a label of its own, it never finds the user's running container.
func (l *Launch) arguments(verb, runID string, more ...string) []string {
	return append([]string{l.cli, verb, "--docker-path=" + l.engine.Program,
		"--workspace-folder=" + l.project.folder, "--config=" + l.project.config, "--id-label=" + runLabel + "=" + runID}, more...)
}

// Run runs the command as if it were this program. Only a terminal is shown how the container is made.
func (l *Launch) Run(ctx context.Context) error {
	if l.command.Terminal && (!term.IsTerminal(syscall.Stdin) || !term.IsTerminal(syscall.Stdout)) {
		return errors.New("--tty in a dev container needs a terminal on stdin and stdout")
	}
	progress := io.Discard
	if term.IsTerminal(syscall.Stderr) {
		progress = os.Stderr
	}
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	process, err := l.start(ctx, client.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, progress)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	signals.PassTo(process, l.command.Terminal)
	ended, err := process.Wait()
	switch {
	case errors.Is(err, syscall.EPIPE):
		return exit.KilledBy(syscall.SIGPIPE) // silently, as in any pipeline
	case err != nil:
		return err
	default:
		return run.ExitLike(ended)
	}
}

// Start starts the command on streams. The end of ctx kills it.
func (l *Launch) Start(ctx context.Context, streams client.Streams) (run.Process, error) {
	return l.start(ctx, streams, io.Discard)
}

func (l *Launch) start(ctx context.Context, streams client.Streams, progress io.Writer) (run.Process, error) {
	// The CLI would not say why an engine does not answer.
	if _, err := l.engine.Run(ctx, "ps", "--quiet", "--filter", "label="+runLabel); err != nil {
		return nil, err
	}
	c, err := l.reserve()
	if err != nil {
		return nil, err
	}
	var process run.Process
	if err = c.up(ctx, progress); err == nil {
		process, err = c.exec(ctx, streams)
	}
	if err != nil {
		return nil, errors.Join(err, c.remove())
	}
	return process, nil
}
