// Package job keeps commands, and their output, from one call of a tool to the next.
package job

import (
	"context"
	"io"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// stopGrace is the time between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// A Process is a command that has started.
type Process interface {
	Signal(context.Context, eipv1.Signal_Enum) error
	// Wait returns once the command has ended and all its output is written.
	Wait() (*eipv1.ProcessInfo, error)
}

// A Starter starts a command that is killed when ctx ends.
type Starter func(ctx context.Context, stdout, stderr io.Writer) (Process, error)

// A Job is a command, running or ended.
type Job struct {
	ID string
	Label
	Stdout, Stderr *Output

	process Process
	began   time.Time
	kill    context.CancelFunc
	done    chan struct{}
	ending  Ending // valid after done
}

// A Label tells a job from the others.
type Label struct {
	// Sandbox is empty for a command that runs by Property.
	Sandbox, Property string
	Command           string
}

// An Ending has Info, Err or both.
type Ending struct {
	Info *eipv1.ProcessInfo
	Err  error
	Took time.Duration
}

func (j *Job) attend() {
	defer j.kill()
	j.ending.Info, j.ending.Err = j.process.Wait()
	j.ending.Took = time.Since(j.began)
	j.Stdout.end()
	j.Stderr.end()
	close(j.done)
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

// Stop asks the command to end, kills it if it does not, and returns when it has
// ended. Its last words are kept, unless ctx ends first.
func (j *Job) Stop(ctx context.Context) {
	if j.process.Signal(ctx, eipv1.Signal_TERMINATE) == nil {
		j.WaitFor(ctx, stopGrace)
	}
	if _, ended := j.Ending(); !ended && j.process.Signal(ctx, eipv1.Signal_KILL) == nil {
		j.Wait(ctx)
	}
	j.abandon()
}

// abandon kills the command without waiting for the rest of its output.
func (j *Job) abandon() {
	j.kill()
	<-j.done
}

func (j *Job) free() {
	j.Stdout.free()
	j.Stderr.free()
}
