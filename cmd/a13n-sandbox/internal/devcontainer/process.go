package devcontainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A process is a command under `devcontainer exec`.
type process struct {
	container *container
	usher     *usher
	cli       *exec.Cmd
	// ctx ends the usher and the CLI. Its cause is the run's failure.
	ctx      context.Context
	abort    context.CancelCauseFunc
	exited   chan struct{}
	deadline *time.Timer // nil for none
	// ending is set by whichever comes first: the command's end or its timeout.
	ending atomic.Int32
}

// exec returns once the command has started.
func (c *container) exec(ctx context.Context, streams client.Streams) (_ *process, err error) {
	p := &process{container: c, exited: make(chan struct{})}
	p.ctx, p.abort = context.WithCancelCause(ctx)
	if p.usher, err = c.startUsher(p.ctx); err != nil {
		p.abort(nil)
		return nil, err
	}
	p.cli = c.cliCommand(p.ctx, "exec", "--container-id="+c.made.ID, "/bin/sh", p.usher.script)
	if err := p.startCLI(streams); err != nil {
		p.dismissUsher()
		return nil, err
	}
	go func() {
		_ = p.cli.Wait() // ProcessState tells
		p.endBy(eipv1.TerminationReason_EXIT)
		close(p.exited)
	}()
	if p.usher.hear() != "started" {
		failure := cmp.Or(context.Cause(p.ctx), errors.New("devcontainer exec did not start the command"))
		p.dismissUsher()
		<-p.exited
		return nil, failure
	}
	if timeout := c.command.Timeout; timeout > 0 {
		p.deadline = time.AfterFunc(timeout, func() { p.endBy(eipv1.TerminationReason_TIMEOUT) })
	}
	return p, nil
}

func (p *process) startCLI(streams client.Streams) error {
	if p.container.command.Terminal {
		// The CLI gives the command a terminal if it has one, and must be in the foreground to use it.
		p.cli.Stdin, p.cli.Stdout, p.cli.Stderr, p.cli.SysProcAttr = os.Stdin, os.Stdout, os.Stderr, nil
		p.cli.Cancel = p.container.remove // so that the engine's command ends by itself, and restores the terminal
		p.cli.WaitDelay = 5 * time.Second
		return p.cli.Start()
	}
	turn := new(sync.Mutex)
	p.cli.Stdout = &outlet{cmp.Or(streams.Stdout, io.Discard), turn, p.abort}
	p.cli.Stderr = &outlet{cmp.Or(streams.Stderr, io.Discard), turn, p.abort}
	if streams.Stdin != nil {
		// Not as cli.Stdin, whose last Read would hold up Wait.
		input, err := p.cli.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(input, streams.Stdin) // a command need not read it all
			_ = input.Close()
		}()
	}
	return p.cli.Start()
}

// endBy removes the container, which ends the usher and whatever else still runs.
func (p *process) endBy(reason eipv1.TerminationReason_Enum) {
	p.ending.CompareAndSwap(0, int32(reason))
	_ = p.container.remove() // Wait reports it
}

func (p *process) dismissUsher() {
	p.abort(nil)
	_ = p.usher.shell.Wait() // it has no more to say
}

func (p *process) Signal(_ context.Context, signal eipv1.Signal_Enum) error {
	name, known := map[eipv1.Signal_Enum]string{eipv1.Signal_INTERRUPT: "INT", eipv1.Signal_TERMINATE: "TERM", eipv1.Signal_KILL: "KILL"}[signal]
	if !known {
		return fmt.Errorf("a dev container cannot be sent the signal %v", signal)
	}
	return p.usher.signal(name)
}

// Wait gives a death by signal as an exit code from 128 up, since the engine tells no more.
func (p *process) Wait() (*eipv1.ProcessInfo, error) {
	<-p.exited
	if p.deadline != nil {
		p.deadline.Stop()
	}
	failure := context.Cause(p.ctx)
	p.dismissUsher()
	status := &eipv1.ProcessStatus{Phase: eipv1.Phase_TIMED_OUT, TerminationReason: eipv1.TerminationReason_TIMEOUT}
	switch code := p.cli.ProcessState.ExitCode(); {
	case p.ending.Load() == int32(eipv1.TerminationReason_TIMEOUT):
	case code < 0:
		failure = cmp.Or(failure, fmt.Errorf("devcontainer exec: %v", p.cli.ProcessState))
	default:
		status = &eipv1.ProcessStatus{Phase: eipv1.Phase_EXITED, TerminationReason: eipv1.TerminationReason_EXIT, ExitCode: new(int32(code))}
	}
	if err := cmp.Or(p.container.remove(), failure); err != nil {
		return nil, err
	}
	return &eipv1.ProcessInfo{Status: status}, nil
}

// An outlet aborts the run when its writer fails. Passing the failure on would crash the CLI, noisily.
type outlet struct {
	to    io.Writer
	turn  *sync.Mutex // stdout and stderr may be one writer
	abort context.CancelCauseFunc
}

func (o *outlet) Write(p []byte) (int, error) {
	o.turn.Lock()
	defer o.turn.Unlock()
	if _, err := o.to.Write(p); err != nil {
		o.abort(err)
	}
	return len(p), nil
}
