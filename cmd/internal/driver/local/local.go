// Package local gives one command a plain Session on this machine, as `exec --local` has it. That is no containment.
package local

import (
	"context"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A Driver is a [sandbox.OnceDriver].
type Driver struct{}

// Name implements sandbox.OnceDriver.
func (Driver) Name() string { return "local" }

type layout struct {
	*sandbox.Once
	daemon, directory string
}

// LayOut implements sandbox.OnceDriver.
func (Driver) LayOut(_ context.Context, spec sandbox.Spec) (sandbox.Layout, error) {
	directory, err := spec.Once.AbsoluteDirectory()
	if err != nil {
		return nil, err
	}
	daemon, err := envd.Find()
	return layout{spec.Once, daemon, directory}, err
}

func (l layout) Describe(_ context.Context, p *sandbox.Outline) error {
	p.Add("payload", "none: it has this machine's files")
	p.Add("directory", quote.Words(sandbox.Resolve(l.directory, l.Workdir)))
	p.Add("network", "this machine's")
	p.Add("limits", sandbox.DescribeTimeout(l.Timeout))
	p.Add("variables", quote.Words(l.VariableNames()...))
	p.Add("launch", quote.Words(l.daemon))
	return nil
}

func (l layout) Start(ctx context.Context) (*sandbox.Link, func() error, error) {
	device, remove, err := envd.StartLocal(ctx, envd.LocalNeeds{Directory: l.directory, Timeout: l.Timeout}, envd.Newest)
	return &sandbox.Link{Device: device, Stage: sandbox.Stage{Directory: l.Workdir}}, remove, err
}
