package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// anyHost is a value of --allow-question.
	anyHost = "*"
	// askPatience is how long the user has to answer.
	askPatience = 5 * time.Minute
	answerField = "answer"
)

const askHelp = `Ask the user to let a named sandbox reach one more host, and wait for the answer. ` +
	`The user is asked by your client, or answers with "a13n-sandbox approve NAME": say so if the call returns a job. ` +
	`After a yes, connect at once: unless the user chose always, new connections pass for one minute.`

type askInput struct {
	named
	Host   string `json:"host" jsonschema:"One name of the internet, with no port or wildcard. env_inspect tells which may be asked for"`
	Reason string `json:"reason,omitempty" jsonschema:"One sentence for the user"`
}

type askOutput struct {
	Approved bool   `json:"approved"`
	Reason   string `json:"reason,omitempty" jsonschema:"Why not"`
}

// handleAsk is handle, but for a client that can ask its user. The daemon holds the question, so its limits on
// questions apply and approve can answer too. Such a call returns the question, and comes again with the answer.
func handleAsk(s *server, to *mcp.Server, t *mcp.Tool) {
	setSchemas[askInput, askOutput](t)
	mcp.AddTool(to, t, func(ctx context.Context, request *mcp.CallToolRequest, in askInput) (*mcp.CallToolResult, json.RawMessage, error) {
		ctx, c, end := s.begin(ctx, request)
		defer end()
		var given common
		_ = json.Unmarshal(request.Params.Arguments, &given) // they fit the schema
		if jobID, questionID, isAnswered := strings.Cut(request.Params.RequestState, " "); isAnswered {
			if err := s.passOn(ctx, in.Name, questionID, request.Params.InputResponses[answerField]); err != nil {
				return nil, nil, err
			}
			given.Job = jobID
		}
		if given.Job != "" {
			return respond(s.resume(ctx, c, t.Name, given.Job))
		}
		p, asked := new(progress), make(chan *eipv1.Question, 1)
		j, err := s.jobs.Work(job.Label{Tool: t.Name, Sandbox: in.Name}, true, p.message, func(ctx context.Context) (job.Answer, error) {
			defer close(asked)
			return answerOf(s.askForHost(ctx, p, in, asked))
		})
		if err != nil {
			return nil, nil, err
		}
		if canElicit(request.ClientCapabilities()) {
			select {
			case question := <-asked:
				if question != nil {
					s.jobs.HandOut(j)
					return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{answerField: elicitation(in.Name, question)}, RequestState: j.ID + " " + question.GetId()}, nil, nil
				}
			case <-time.After(time.Until(c.deadline)):
			case <-ctx.Done():
			}
		}
		answer, done, err := s.attend(ctx, c, j)
		if !done {
			return respond(answerOf(s.pending(j), nil))
		}
		return respond(answer, err)
	})
}

func canElicit(client *mcp.ClientCapabilities) bool {
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// mayAsk says why the agent may not put the question for host, if so.
func (p *policy) mayAsk(host string) error {
	if err := netpolicy.CheckHost(host); err != nil || strings.ContainsAny(host, "*:@") {
		return fmt.Errorf("%.300q is not one host's name", host)
	} else if p.Network == "" && !slices.Contains(p.askable, anyHost) && !netpolicy.Covered(slices.Concat(p.Hosts, p.askable), host) {
		return refusal(fmt.Sprintf("asking for the host %q", host), "--allow-question")
	}
	return nil
}

// askForHost sends the question to asked, if it comes to one.
func (s *server) askForHost(ctx context.Context, p *progress, in askInput, asked chan<- *eipv1.Question) (askOutput, error) {
	host := netpolicy.Canonical(in.Host)
	if err := s.mayAsk(host); err != nil {
		return askOutput{}, err
	}
	connection, err := s.connections.connect(ctx, in.Name)
	if err != nil {
		return askOutput{}, err
	} else if !connection.CanAsk() {
		return askOutput{}, fmt.Errorf("the sandbox %q cannot ask while it runs: the user can run a13n-sandbox allow %s", in.Name, quote.Shell(in.Name, host))
	}
	p.show(func() string { return "the user can answer with: a13n-sandbox approve " + quote.Shell(in.Name) })
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		// If this fails, so does the call below.
		_ = sandbox.FollowQuestions(ctx, connection.Device, func(waiting []*eipv1.Question) bool {
			i := slices.IndexFunc(waiting, func(q *eipv1.Question) bool { return q.GetHost().GetHost() == host })
			if i >= 0 {
				asked <- waiting[i]
			}
			return i < 0
		})
	})
	result, err := connection.Session.EgressAsk(ctx, &eipv1.EgressAskParams{
		Question: &eipv1.HostQuestion{Host: host, Reason: in.Reason}, WaitMs: uint64(askPatience.Milliseconds()),
	})
	return askOutput{result.GetApproved(), result.GetReason()}, err
}

func elicitation(name string, question *eipv1.Question) *mcp.ElicitParams {
	message := fmt.Sprintf("Let the sandbox %q reach %s? It could then send it anything that it holds.", name, question.GetHost().GetHost())
	if reason := question.GetHost().GetReason(); reason != "" {
		message += fmt.Sprintf(" The agent says: %q", reason)
	}
	answer := &jsonschema.Schema{
		Type: "string", Title: "Allow it", Description: "once is for a minute, and always for as long as the sandbox lasts",
		Enum: []any{string(sandbox.AnswerOnce), string(sandbox.AnswerAlways), string(sandbox.AnswerNo)},
	}
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{answerField: answer}, Required: []string{answerField},
	}}
}

// passOn gives the daemon the user's answer. A form that was dismissed leaves the question to approve.
func (s *server) passOn(ctx context.Context, name, questionID string, response mcp.InputResponse) error {
	form, ok := response.(*mcp.ElicitResult)
	if !ok || form.Action == "cancel" {
		return nil
	}
	answer := sandbox.AnswerNo
	if chosen, _ := form.Content[answerField].(string); form.Action == "accept" && chosen != "" {
		answer = sandbox.Answer(chosen)
	}
	found, err := s.connections.find(ctx, name)
	if err != nil {
		return err
	}
	connection, err := s.connections.connect(ctx, name)
	if err != nil {
		return err
	}
	listed, err := connection.Device.ApprovalList(ctx, new(eipv1.ApprovalListParams))
	for _, question := range listed.GetQuestions() {
		if question.GetId() == questionID && s.mayAsk(question.GetHost().GetHost()) == nil {
			return found.Answer(ctx, connection, question, answer)
		}
	}
	return err
}
