package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
)

// A call is one request for a tool. Clients give up on one that takes long, which would end its work.
// So all work is a job, and a call that reaches its deadline returns that job in place of a result.
type call struct {
	*progress
	deadline time.Time
}

// begin returns a context that ends when the client cancels or the server stops.
func (s *server) begin(ctx context.Context, request *mcp.CallToolRequest) (_ context.Context, _ call, end func()) {
	c := call{new(progress), time.Now().Add(s.maxWait)}
	ctx, cancel := context.WithCancel(ctx)
	unlink, silence := context.AfterFunc(s.life, cancel), c.notify(ctx, request)
	return ctx, c, func() {
		silence()
		unlink()
		cancel()
	}
}

// wait returns when j or ctx ends, after patience, or at the deadline.
func (c call) wait(ctx context.Context, j *job.Job, patience time.Duration) {
	c.show(statusOf(j))
	j.WaitFor(ctx, min(patience, time.Until(c.deadline)))
}

// A readable result has a text form that a model reads better than JSON.
type readable interface {
	read() (text string, failed bool)
}

func answerOf[Out any](out Out, err error) (answer job.Answer, _ error) {
	if err != nil {
		return answer, err
	}
	answer.Structured, err = json.Marshal(out)
	if result, ok := any(out).(readable); ok {
		answer.Text, answer.Failed = result.read()
	} else {
		answer.Text = string(answer.Structured)
	}
	return answer, err
}

func respond(answer job.Answer, err error) (*mcp.CallToolResult, json.RawMessage, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Text}}, IsError: answer.Failed}, answer.Structured, err
}

// common has the arguments that handle reads for every tool.
type common struct {
	Job  string `json:"job"`
	Name string `json:"name"`
}

// pending stands in for the result of any tool but sandbox_run.
type pending struct {
	Job     string `json:"job" jsonschema:"Present, with pending and nothing else, if the work is not done yet"`
	Pending string `json:"pending" jsonschema:"How to get the result"`
}

func (p pending) read() (string, bool) { return p.Pending, false }

// handle adds a tool that takes job besides In, and returns pending or Out.
func handle[In, Out any](work func(*server, context.Context, *progress, In) (Out, error)) func(*server, *mcp.Server, *mcp.Tool) {
	return func(s *server, to *mcp.Server, t *mcp.Tool) {
		setSchemas[In, Out](t)
		mcp.AddTool(to, t, func(ctx context.Context, request *mcp.CallToolRequest, in In) (*mcp.CallToolResult, json.RawMessage, error) {
			ctx, c, end := s.begin(ctx, request)
			defer end()
			var given common
			_ = json.Unmarshal(request.Params.Arguments, &given) // they fit the schema, or are absent
			if given.Job != "" {
				return respond(s.resume(ctx, c, t.Name, given.Job))
			}
			p := new(progress)
			// Whatever is unread, an agent must be able to list it.
			j, err := s.jobs.Work(job.Label{Tool: t.Name, Sandbox: given.Name}, t.Name != inspectTool, p.message, func(ctx context.Context) (job.Answer, error) {
				return answerOf(work(s, ctx, p, in))
			})
			if err != nil {
				return nil, nil, err
			}
			answer, done, err := s.attend(ctx, c, j)
			if !done {
				return respond(answerOf(s.pending(j), nil))
			}
			return respond(answer, err)
		})
	}
}

func setSchemas[In, Out any](t *mcp.Tool) {
	input, output := schemaOf[In](true), schemaOf[Out](false)
	addProperty(input, "job", &jsonschema.Schema{Type: "string", Description: "Only if this call has returned a job: wait for its result, and start nothing"})
	allowInstead(output, schemaOf[pending](false))
	t.InputSchema, t.OutputSchema = input, output
}

// attend waits for work that the call has begun, and hands its job out if that is not done in time.
func (s *server) attend(ctx context.Context, c call, j *job.Job) (_ job.Answer, done bool, _ error) {
	c.wait(ctx, j, s.maxWait)
	if _, ended := j.Ending(); !ended && ctx.Err() == nil {
		s.jobs.HandOut(j)
		return job.Answer{}, false, nil
	}
	s.jobs.Forget(j)
	ending, _ := j.Ending()
	return ending.Answer, true, ending.Err
}

// resume waits for work that an earlier call has begun. Cancelling it leaves that work alone.
func (s *server) resume(ctx context.Context, c call, tool, id string) (job.Answer, error) {
	j, err := s.jobs.Find(id)
	if err != nil {
		return job.Answer{}, err
	} else if j.Tool != tool {
		return job.Answer{}, fmt.Errorf("the job %q is not one of %s: give it to %s", id, tool, runTool)
	}
	if c.wait(ctx, j, s.maxWait); ctx.Err() != nil {
		return job.Answer{}, ctx.Err()
	}
	if _, ended := j.Ending(); !ended {
		return answerOf(s.pending(j), nil)
	}
	return s.collect(j)
}

// collect returns the result of work that has ended.
func (s *server) collect(j *job.Job) (job.Answer, error) {
	s.jobs.Retire(j)
	ending, _ := j.Ending()
	if ending.Err != nil && j.Stopped() {
		return job.Answer{}, fmt.Errorf("%s was stopped before it was done: %w", j.Tool, ending.Err)
	}
	return ending.Answer, ending.Err
}

func (s *server) pending(j *job.Job) pending {
	text := j.Tool + " is not done yet, and goes on"
	if line := j.Progress(); line != "" {
		text += fmt.Sprintf(" (%s)", line)
	}
	text += fmt.Sprintf(`. Do not start it anew. To wait for its result, call %s with the same arguments and "job": %q`, j.Tool, j.ID)
	return pending{j.ID, text}
}
