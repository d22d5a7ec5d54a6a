package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
)

const (
	defaultTimeout    = 10 * time.Minute
	backgroundTimeout = 24 * time.Hour
)

const runHelp = `Run a command, and return its output and exit code.

Where: in the sandbox called name, whose files last; each command gets a new shell in /workspace. ` +
	`Without a name, in a fresh boundary that is chosen by require, and removed afterwards. ` +
	`The default, untrusted, needs no container: it has the host's programs and offered folders, read-only, and no network.

What a command starts with & runs on in a named sandbox, but its later output is not collected. For a server or a long task set background, ` +
	`and then call this tool with the job that it returns: to get new output, to wait, or to stop it.

Long output comes as its start and its end. The rest is kept: read it with job, stream and offset.`

type runInput struct {
	launch
	Job         string  `json:"job,omitempty" jsonschema:"In place of a command: a job whose state and new output to return"`
	Stop        bool    `json:"stop,omitempty" jsonschema:"With job: end it, by SIGTERM and after 2 s by SIGKILL"`
	WaitSeconds float64 `json:"wait_seconds,omitempty" min:"0" max:"86400" jsonschema:"With job or background: wait this long for the command to end. Default 0"`
	view
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func (s *server) run(ctx context.Context, p *progress, in runInput) (runOutput, error) {
	switch {
	case in.Job != "":
		return s.revisit(ctx, p, in)
	case in.Stop || in.isPage():
		return runOutput{}, errors.New("stop, stream and offset need a job")
	case in.WaitSeconds > 0 && !in.Background:
		return runOutput{}, errors.New("wait_seconds needs background or a job: to limit a command, use timeout_seconds")
	}
	place, err := s.place(in.launch)
	if err != nil {
		return runOutput{}, err
	}
	if in.onlyPlans() {
		plan, err := place.plan(ctx)
		return runOutput{State: "planned", Route: place.label.Property, Plan: plan}, err
	}

	var j *job.Job
	if !in.Background {
		j, err = s.jobs.Run(ctx, place.label, place.start, func(j *job.Job) { p.show(statusOf(j)) })
	} else if j, err = s.jobs.Start(ctx, place.label, place.start); err == nil {
		p.show(statusOf(j))
		j.WaitFor(ctx, seconds(in.WaitSeconds))
	}
	if err != nil {
		return runOutput{}, err
	}
	out, whole, err := report(j, in.view)
	switch err = cmp.Or(ctx.Err(), err); {
	case err != nil:
		s.jobs.Forget(j) // the client will never learn its ID
	case whole && !in.Background:
		s.jobs.Forget(j)
		out.Job, out.StdoutPart, out.StderrPart = "", nil, nil
	case out.State != "running":
		s.jobs.Retire(j)
	}
	return out, err
}

func (s *server) revisit(ctx context.Context, p *progress, in runInput) (runOutput, error) {
	// Agents repeat where and how the job runs, which does no harm.
	harmless := launch{Name: in.Name, Require: in.Require, Background: in.Background, Execute: in.Execute}
	if in.onlyPlans() || !reflect.DeepEqual(in.launch, harmless) {
		return runOutput{}, errors.New("a job has its command already: with job, give only stop, wait_seconds, stream, offset, max_bytes or encoding")
	}
	j, err := s.jobs.Find(in.Job)
	if err != nil {
		return runOutput{}, err
	}
	p.show(statusOf(j))
	if in.Stop {
		j.Stop(ctx)
	}
	if j.WaitFor(ctx, seconds(in.WaitSeconds)); ctx.Err() != nil {
		return runOutput{}, ctx.Err() // and the output stays new
	}
	out, _, err := report(j, in.view)
	if err == nil && out.State != "running" {
		s.jobs.Retire(j)
	}
	return out, err
}

func statusOf(j *job.Job) func() string {
	return func() string {
		tail := func(o *job.Output) string {
			page, _ := o.Page(max(o.Size()-lineBytes, 0), lineBytes) // the result will tell of a failure
			return lastLine(page.Head)
		}
		status := fmt.Sprintf("%d bytes of output", j.Stdout.Size()+j.Stderr.Size())
		if line := cmp.Or(tail(j.Stdout), tail(j.Stderr)); line != "" {
			status += ": " + line
		}
		return status
	}
}
