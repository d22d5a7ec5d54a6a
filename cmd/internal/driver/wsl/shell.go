package wsl

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/wire"
)

// A Shell is the [sandbox.OnceDriver] that gives a command a plain Session of the distribution's own user,
// in the project itself and with the variables of a login. That is no containment.
type Shell struct{}

// Name implements sandbox.OnceDriver.
func (Shell) Name() string { return "wsl_shell" }

// Examine implements sandbox.Examiner, and starts no distribution.
func (Shell) Examine(ctx context.Context) error {
	_, err := choose(ctx)
	if err == nil {
		_, err = findPrograms()
	}
	return err
}

type login struct {
	*sandbox.Once
	distribution string
	// directory is a path of this machine.
	directory string
	// line is what wsl.exe is given.
	line string
}

// LayOut implements sandbox.OnceDriver.
func (Shell) LayOut(ctx context.Context, spec sandbox.Spec) (_ sandbox.Layout, err error) {
	l := login{Once: spec.Once}
	if l.directory, err = l.AbsoluteDirectory(); err == nil {
		l.directory, err = hostpath.Real(l.directory)
	}
	if err != nil {
		return nil, err
	}
	p, missing := findPrograms()
	if l.distribution, err = choose(ctx); cmp.Or(err, missing) != nil {
		return nil, unavailable(ctx, cmp.Or(err, missing))
	}
	l.line, err = l.invoke(p).line()
	return l, err
}

func (l login) invoke(p programs) invocation {
	return p.asUser(l.distribution, wincmd.Path(l.directory))
}

func (l login) Describe(_ context.Context, p *sandbox.Outline) error {
	p.Add("payload", fmt.Sprintf("none: it has the files of the distribution %q and of Windows", l.distribution))
	p.Add("directory", wincmd.Path(l.directory))
	p.Add("workdir", quote.IfSet(l.Workdir))
	p.Add("network", "this machine's")
	p.Add("limits", sandbox.DescribeTimeout(l.Timeout))
	p.Add("variables", quote.Words(l.VariableNames()...))
	p.Add("launch", executable+" "+l.line)
	return nil
}

// Start sends the command over EIP like any other, so no shell reads it.
func (l login) Start(ctx context.Context) (*sandbox.Link, func() error, error) {
	// Asked apart, since a profile may change the directory.
	directory, err := linuxPath(ctx, l.distribution, l.directory)
	if err != nil {
		return nil, nil, err
	}
	b, err := openBridge(ctx, l.invoke, false)
	if err != nil {
		return nil, nil, err
	}
	r := request{Op: opLocal, Variables: daemonVariables(), Local: envd.LocalNeeds{Directory: directory, Timeout: l.Timeout}}
	if _, err := b.ask(ctx, r); err != nil {
		b.Close()
		return nil, nil, err
	}
	const messageBytes = 16 << 20
	stream := wire.NewStream(b.Conn, b.Conn, wire.MessageLimits{ControlBytes: messageBytes, DataBytes: messageBytes})
	device, err := client.Connect(ctx, stdio{stream, b}, envd.Newest)
	if err != nil {
		return nil, nil, errors.Join(err, b.explainEnd(nil))
	}
	return &sandbox.Link{Device: device, Stage: sandbox.Stage{Directory: l.Workdir}}, device.Close, nil
}

// stdio is a [client.Conn].
type stdio struct {
	*wire.Stream
	bridge *bridge
}

func (s stdio) Close() error {
	s.bridge.Close()
	return nil
}
