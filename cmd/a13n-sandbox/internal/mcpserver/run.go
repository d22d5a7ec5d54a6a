package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
)

const (
	defaultTimeout    = 10 * time.Minute
	backgroundTimeout = 24 * time.Hour
)

// runHelp has a place for routesHelp.
const runHelp = `Run a command, and return its output and exit code.

Where: in the sandbox called name, whose files last; each command gets a new shell in /workspace. ` +
	`%s

What a command starts with & runs on in a named sandbox, but its later output is not collected. For a server or a long task set background, ` +
	`and then call this tool with the job that it returns: to get new output, to wait, or to stop it.

A call waits 50 s at most, or as the operator has set. A command that takes longer is not killed: it comes back as running, with a job to wait for.

Long output comes as its start and its end. The rest is kept: read it with job, stream and offset.`

type runInput struct {
	launch
	Job         string  `json:"job,omitempty" jsonschema:"In place of a command: a job whose state and new output to return"`
	Stop        bool    `json:"stop,omitempty" jsonschema:"With job: end it, by SIGTERM and after 2 s by SIGKILL"`
	WaitSeconds float64 `json:"wait_seconds,omitempty" min:"0" max:"86400" jsonschema:"With job or background: wait this long for the command to end, though no longer than a call may last. Default 0"`
	view
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

// handleRun is handle for the tool whose own result can tell of a job.
func handleRun(s *server, to *mcp.Server, t *mcp.Tool) {
	t.InputSchema, t.OutputSchema = runSchema(s.system), schemaOf[runOutput](false)
	t.Description = fmt.Sprintf(t.Description, routesHelp(s.system))
	mcp.AddTool(to, t, func(ctx context.Context, request *mcp.CallToolRequest, in runInput) (*mcp.CallToolResult, json.RawMessage, error) {
		ctx, c, end := s.begin(ctx, request)
		defer end()
		if question, err := s.confirmWindow(ctx, request, in); question != nil || err != nil {
			return question, nil, err
		}
		return respond(answerOf(s.run(ctx, c, in)))
	})
}

func (s *server) run(ctx context.Context, c call, in runInput) (runOutput, error) {
	switch {
	case in.Job != "":
		return s.revisit(ctx, c, in)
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
		return s.plan(ctx, c, place)
	}
	begin, patience := s.jobs.Run, s.maxWait
	if in.Background {
		begin, patience = s.jobs.Start, seconds(in.WaitSeconds)
	}
	j, err := begin(place.label, place.start)
	if err != nil {
		return runOutput{}, err
	}
	starting, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	j.WaitForStart(starting)
	c.wait(ctx, j, patience)

	out, whole, err := report(j, in.view)
	switch err = cmp.Or(ctx.Err(), err); {
	case err != nil:
		s.jobs.Forget(j) // the client will never learn its ID
	case whole && !in.Background:
		s.jobs.Forget(j)
		out.Job, out.StdoutPart, out.StderrPart = "", nil, nil
	case out.State != "running":
		s.jobs.Retire(j)
	default:
		s.jobs.HandOut(j)
		s.explainRunning(&out, c, j)
	}
	return out, err
}

func (s *server) plan(ctx context.Context, c call, place place) (out runOutput, _ error) {
	j, err := s.jobs.Work(job.Label{Tool: runTool, Sandbox: place.label.Sandbox}, true, func() string { return "" }, func(ctx context.Context) (job.Answer, error) {
		plan, err := place.plan(ctx)
		return answerOf(runOutput{State: "planned", Route: place.label.Property, Plan: plan}, err)
	})
	if err != nil {
		return out, err
	}
	answer, done, err := s.attend(ctx, c, j)
	if !done {
		return s.workGoesOn(j), nil
	} else if err != nil {
		return out, err
	}
	err = json.Unmarshal(answer.Structured, &out)
	return out, err
}

func (s *server) revisit(ctx context.Context, c call, in runInput) (runOutput, error) {
	// Agents repeat where and how the job runs, which does no harm.
	harmless := launch{Name: in.Name, Require: in.Require, Devcontainer: in.Devcontainer, Background: in.Background, Execute: in.Execute}
	if in.onlyPlans() || !reflect.DeepEqual(in.launch, harmless) {
		return runOutput{}, errors.New("a job has its command already: with job, give only stop, wait_seconds, stream, offset, max_bytes or encoding")
	}
	j, err := s.jobs.Find(in.Job)
	if err != nil {
		return runOutput{}, err
	}
	patience := seconds(in.WaitSeconds)
	if in.Stop {
		s.jobs.Stop(j)
		patience = s.maxWait
	}
	if c.wait(ctx, j, patience); ctx.Err() != nil {
		return runOutput{}, ctx.Err() // and the output stays new
	}
	if j.Tool != "" {
		return s.reportWork(j)
	}
	out, _, err := report(j, in.view)
	if out.State == "running" {
		s.explainRunning(&out, c, j)
	} else if err == nil || !j.Started() {
		s.jobs.Retire(j)
	}
	return out, err
}

// explainRunning tells how to go on, if the call returns sooner than it was asked to.
func (s *server) explainRunning(out *runOutput, c call, j *job.Job) {
	if !j.Started() {
		out.note("the command has not started yet: it waits for its turn, or for its sandbox")
	}
	if !time.Now().Before(c.deadline) {
		out.note("a call lasts %v at most, and the command goes on. Do not start it anew. %s", s.maxWait, s.howToWait(j))
	}
}

func (s *server) howToWait(j *job.Job) string {
	return fmt.Sprintf(`To wait for it, call %s with only "job": %q, "wait_seconds": %g`, runTool, j.ID, s.maxWait.Seconds())
}

func (s *server) workGoesOn(j *job.Job) runOutput {
	ending, _ := j.Ending()
	out := runOutput{State: "running", Job: j.ID, DurationMs: ending.Took.Milliseconds()}
	out.note("%s is not done yet, and goes on. %s", j.Tool, s.howToWait(j))
	return out
}

// reportWork tells of a tool's work as of a command that prints the tool's result.
func (s *server) reportWork(j *job.Job) (out runOutput, _ error) {
	ending, ended := j.Ending()
	if !ended {
		return s.workGoesOn(j), nil
	}
	answer, err := s.collect(j)
	switch {
	case err != nil:
	case answer.Failed:
		err = errors.New(answer.Text)
	case j.Tool == runTool:
		err = json.Unmarshal(answer.Structured, &out)
	default:
		out = runOutput{State: "exited", ExitCode: new(0), Stdout: answer.Text, DurationMs: ending.Took.Milliseconds()}
		out.note("%s is done, and stdout is its result", j.Tool)
	}
	return out, err
}

func statusOf(j *job.Job) func() string {
	if j.Progress != nil {
		return j.Progress
	}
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
