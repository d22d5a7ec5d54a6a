// Package devcontainer gives one command a fresh copy of a project's dev container, made by
// the devcontainer CLI. It brings the daemon in, and removes the container afterwards.
package devcontainer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"

	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// A Driver is a [sandbox.OnceDriver].
type Driver struct{}

// Name implements sandbox.OnceDriver.
func (Driver) Name() string { return "devcontainer" }

// A layout is a command and its project.
type layout struct {
	once *sandbox.Once
	// directory is where the command starts: relative to the project's folder, or absolute.
	directory string
	project   project
	config    *config
	bounds    envd.Bounds
	cli       string
	engine    *engine.Engine
}

// findPrograms returns the devcontainer CLI, and the engine that it is to use.
func findPrograms() (cli string, _ *engine.Engine, _ error) {
	cli, err := exec.LookPath("devcontainer")
	if err != nil {
		return "", nil, errors.New("devcontainer is not on PATH: " + engine.InstallDevcontainer)
	}
	config, err := userconfig.Load()
	if err != nil {
		return "", nil, err
	}
	found, err := engine.Find(config.Engine)
	return cli, found, err
}

// Examine implements sandbox.Examiner. It starts neither program.
func (Driver) Examine(context.Context) error {
	if _, _, err := findPrograms(); err != nil {
		return &sandbox.UnavailableError{Cause: err}
	}
	return nil
}

// LayOut finds the project that the Spec's directory is in, and the programs that run it.
func (Driver) LayOut(_ context.Context, spec sandbox.Spec) (_ sandbox.Layout, err error) {
	l := &layout{once: spec.Once, directory: spec.Once.Workdir}
	if l.cli, l.engine, err = findPrograms(); err != nil {
		return nil, err
	}
	if l.bounds, err = envd.UserBounds(); err != nil {
		return nil, err
	}
	directory, err := l.once.AbsoluteDirectory()
	if err == nil {
		// As Git does: the folders above a link are not those above its directory.
		directory, err = filepath.EvalSymlinks(directory)
	}
	if err != nil {
		return nil, err
	}
	if l.project, err = findProject(directory, l.once.Devcontainer); err != nil {
		return nil, err
	}
	if !filepath.IsAbs(l.directory) {
		below, _ := filepath.Rel(l.project.folder, directory) // cannot fail: both are absolute
		l.directory = filepath.Join(below, l.directory)
	}
	l.config, err = readConfig(l.project.config)
	return l, err
}

// Describe does not start the CLI, which would write its caches.
func (l *layout) Describe(_ context.Context, p *sandbox.Outline) error {
	p.Add("payload", quote.Words(l.project.folder)+" itself, mounted as the project says: changes are real")
	p.Add("project", quote.Words(l.project.config))
	p.Add("directory", quote.Words(l.directory))
	p.Add("network", "as the project says")
	p.Add("limits", sandbox.DescribeTimeout(l.once.Timeout))
	p.Add("variables", quote.Words(l.once.VariableNames()...))
	l.config.describe(p)
	p.Add("launch", quote.Words(l.arguments("up", "RUN")...))
	p.Add("then", "devcontainer exec for the environment, and "+quote.Words(l.engine.Name())+" cp, exec and rm for a13n-envd")
	return nil
}

// arguments start a command of the CLI. With a label of its own, it never finds the user's running container.
func (l *layout) arguments(verb, runID string, more ...string) []string {
	return append([]string{l.cli, verb, "--docker-path=" + l.engine.Program,
		"--workspace-folder=" + l.project.folder, "--config=" + l.project.config, "--id-label=" + runLabel + "=" + runID}, more...)
}

func (l *layout) Start(ctx context.Context) (_ *sandbox.Link, remove func() error, _ error) {
	// The CLI would not say why an engine does not answer.
	if _, err := l.engine.Run(ctx, "ps", "--quiet", "--filter", "label="+runLabel); err != nil {
		return nil, nil, err
	}
	daemon, err := l.engine.FindDaemon(ctx)
	if err != nil {
		return nil, nil, err
	}
	c, err := l.reserve()
	if err != nil {
		return nil, nil, err
	}
	var link *sandbox.Link
	if err = c.up(ctx, cmp.Or(sandbox.ObserverOf(ctx).Build, io.Discard)); err == nil {
		link, err = c.startDaemon(ctx, daemon.Path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, c.remove())
	}
	return link, func() error { return errors.Join(link.Device.Close(), c.remove()) }, nil
}
