// Package job keeps commands with their output, and the work of other tools, from one call to the next.
package job

import (
	"context"
	"encoding/json"
	"io"
	"sync/atomic"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// stopPatience is how long a sandbox gets to act on both.
	stopPatience = 30 * time.Second
)

// A Process is a command that has started.
type Process interface {
	Signal(context.Context, eipv1.Signal_Enum) error
	// Wait returns once the command has ended and all its output is written.
	Wait() (*eipv1.ProcessInfo, error)
}

// A Starter starts a command that is killed when ctx ends.
type Starter func(ctx context.Context, stdout, stderr io.Writer) (Process, error)

// A Job is a command or the work of a tool, waiting, running or ended.
type Job struct {
	ID string
	Label
	Stdout, Stderr *Output
	// Progress tells how the work of a tool is going. It is nil for a command.
	Progress func() string

	began   time.Time
	kill    context.CancelFunc
	stopped atomic.Bool
	started chan struct{}
	process Process // valid after started
	done    chan struct{}
	ending  Ending // valid after done

	// These belong to the Table, under its lock.
	background, handedOut bool
}

// A Label tells a job from the others.
type Label struct {
	// Sandbox is empty for a command that runs by Property.
	Sandbox, Property string
	Command           string
	// Tool is set, in place of Command, for the work of a tool.
	Tool string
}

// An Ending of a command has Info, Err or both. That of a tool's work has Answer or Err.
type Ending struct {
	Info   *eipv1.ProcessInfo
	Answer Answer
	Err    error
	Took   time.Duration
}

// An Answer is a tool's result.
type Answer struct {
	Structured json.RawMessage
	// Text is the same for a model to read.
	Text   string
	Failed bool
}

func (j *Job) runCommand(ctx context.Context, start Starter) (ending Ending) {
	if j.process, ending.Err = start(ctx, j.Stdout, j.Stderr); ending.Err == nil {
		close(j.started)
		ending.Info, ending.Err = j.process.Wait()
	}
	return ending
}

func (j *Job) finish(ending Ending) {
	j.kill()
	j.ending, j.ending.Took = ending, time.Since(j.began)
	j.Stdout.end()
	j.Stderr.end()
	close(j.done)
}

// Started reports whether the job's command has started. It may have ended since.
func (j *Job) Started() bool {
	select {
	case <-j.started:
		return true
	default:
		return false
	}
}

// Process returns nil unless the job's command has started.
func (j *Job) Process() Process {
	if !j.Started() {
		return nil
	}
	return j.process
}

// Stopped reports whether the job was asked to stop.
func (j *Job) Stopped() bool { return j.stopped.Load() }

// WaitForStart returns when the command has started, or the job or ctx has ended.
func (j *Job) WaitForStart(ctx context.Context) {
	select {
	case <-j.started:
	case <-j.done:
	case <-ctx.Done():
	}
}

// Ending returns how the job ended, if it has. All its output is there by then.
func (j *Job) Ending() (_ Ending, ended bool) {
	select {
	case <-j.done:
		return j.ending, true
	default:
		return Ending{Took: time.Since(j.began)}, false
	}
}

// Wait returns when the job or ctx ends.
func (j *Job) Wait(ctx context.Context) {
	select {
	case <-j.done:
	case <-ctx.Done():
	}
}

// WaitFor is Wait, for a time at most.
func (j *Job) WaitFor(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	j.Wait(ctx)
}

// stop asks the command to end, and kills it if it does not. Its last words are kept, unless ctx ends first.
func (j *Job) stop(ctx context.Context) {
	defer j.kill()
	if !j.Started() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	if j.process.Signal(ctx, eipv1.Signal_TERMINATE) == nil {
		j.WaitFor(ctx, stopGrace)
	}
	if _, ended := j.Ending(); !ended && j.process.Signal(ctx, eipv1.Signal_KILL) == nil {
		j.Wait(ctx)
	}
}

func (j *Job) free() {
	j.Stdout.free()
	j.Stderr.free()
}
