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

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A process is a command under the engine's exec, in the environment that `devcontainer exec` gives.
// Under that itself, the end of a long output can be lost.
type process struct {
	container *container
	usher     *usher
	cli       *exec.Cmd
	// ctx ends the usher and the engine's command. Its cause is the run's failure.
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
	directory := run.Resolve(c.made.Workspace, c.command.Directory)
	if p.usher, err = c.startUsher(p.ctx, directory); err != nil {
		p.abort(nil)
		return nil, err
	}
	if err = p.writeScript(directory); err == nil {
		err = p.startCLI(streams)
	}
	if err != nil {
		p.dismissUsher()
		return nil, err
	}
	go func() {
		_ = p.cli.Wait() // ProcessState tells
		p.endBy(eipv1.TerminationReason_EXIT)
		close(p.exited)
	}()
	if p.usher.hear() != "started" {
		failure := cmp.Or(context.Cause(p.ctx), errors.New("the engine did not start the command"))
		p.dismissUsher()
		<-p.exited
		return nil, failure
	}
	if timeout := c.command.Timeout; timeout > 0 {
		p.deadline = time.AfterFunc(timeout, func() { p.endBy(eipv1.TerminationReason_TIMEOUT) })
	}
	return p, nil
}

func (p *process) writeScript(directory string) error {
	if err := p.container.saveEnvironment(p.ctx, p.usher.script); err != nil {
		return err
	}
	variables, err := p.usher.readEnvironment()
	if err != nil {
		return err
	}
	script, err := scriptFor(&p.container.command, directory, variables)
	if err != nil {
		return err
	}
	return p.usher.write(script)
}

// saveEnvironment leaves beside script the variables that the project gives to a command.
// It takes those that the shell was started with: a shell drops the names that it cannot use.
func (c *container) saveEnvironment(ctx context.Context, script string) error {
	var said tail
	cmd := c.cliCommand(ctx, "exec", "--container-id="+c.made.ID, "/bin/sh", "-c", `command -p cat /proc/$$/environ >"$0.environment" || exit`, script)
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("devcontainer exec: %w\n%s", err, said.lastLines(40)))
	}
	return nil
}

func (p *process) startCLI(streams client.Streams) error {
	c := p.container
	p.cli = c.engine.Command(p.ctx, "exec", "--interactive", fmt.Sprint("--tty=", c.command.Terminal), "--user="+c.made.User, c.made.ID, "/bin/sh", p.usher.script)
	if c.command.Terminal {
		// It must be in the foreground to use the terminal.
		p.cli.Stdin, p.cli.Stdout, p.cli.Stderr, p.cli.SysProcAttr = os.Stdin, os.Stdout, os.Stderr, nil
		p.cli.Cancel = p.container.remove // so that the engine's command ends by itself, and restores the terminal
		p.cli.WaitDelay = 5 * time.Second
		return p.cli.Start()
	}
	// No WaitDelay, which would cut a slow reader short.
	p.cli.Cancel, p.cli.WaitDelay = func() error { return p.cli.Process.Kill() }, 0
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
		failure = cmp.Or(failure, fmt.Errorf("the engine's exec: %v", p.cli.ProcessState))
	default:
		status = &eipv1.ProcessStatus{Phase: eipv1.Phase_EXITED, TerminationReason: eipv1.TerminationReason_EXIT, ExitCode: new(int32(code))}
	}
	if err := cmp.Or(p.container.remove(), failure); err != nil {
		return nil, err
	}
	return &eipv1.ProcessInfo{Status: status}, nil
}

// An outlet aborts the run when its writer fails.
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
