// Package mockmodel answers real coding agents as a model would, from a script.
// It speaks enough of Anthropic's Messages API, OpenAI's Responses API and Gemini's API.
package mockmodel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Done is the text that ends each script. It is one word, since a terminal program may draw a space as a move of the cursor.
const Done = "TheScriptIsDone"

// A Call is one of a tool.
type Call struct {
	// Shell is a command for whichever shell tool the agent offers.
	Shell string
	// Tool and Input, in place of Shell, are for any other.
	Tool  string
	Input map[string]string
	// Before, unless it is nil, is called before the agent is told of the call.
	Before func()
	// AfterSideRequest holds the call back until the agent has sent one that offers no tool, such as for a title.
	// Between a change and its hook, that request would end the step.
	AfterSideRequest bool
}

// A Request is one that an agent has sent.
type Request struct {
	Host, Path string
	Body       string
	// Tools are the names of those that it offers.
	Tools []string
	// Results are those of the calls so far.
	Results []string
}

// A Script is what the model does for the agent that has one key. The number of results in a request says which call is next.
type Script struct {
	Key   string
	calls []Call
	// sideRequested is closed by the first request that offers no tool.
	sideRequested   chan struct{}
	noteSideRequest func()

	mu       sync.Mutex
	requests []Request
}

// Requests returns all that came with the script's key.
func (s *Script) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Results returns those of the furthest request.
func (s *Script) Results() (results []string) {
	for _, request := range s.Requests() {
		if len(request.Results) >= len(results) {
			results = request.Results
		}
	}
	return results
}

// shellTools has the argument that takes the command, by each name that agents give their shell.
var shellTools = map[string]string{"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd", javaScriptTool: "cmd"}

// answer returns the call to make, or nil to say Done. A request without the tool is a side one, such as for a title.
func (s *Script) answer(ctx context.Context, r Request) *Call {
	s.mu.Lock()
	s.requests = append(s.requests, r)
	s.mu.Unlock()
	if len(r.Tools) == 0 {
		s.noteSideRequest()
	}
	if len(r.Results) >= len(s.calls) {
		return nil
	}
	call := s.calls[len(r.Results)]
	for _, tool := range r.Tools {
		if argument := shellTools[tool]; call.Tool == "" && argument != "" {
			call.Tool, call.Input = tool, map[string]string{argument: call.Shell}
			if argument == "command" {
				call.Input["description"] = "Do as the script says"
			}
		}
	}
	if !slices.Contains(r.Tools, call.Tool) {
		return nil
	}
	if call.AfterSideRequest {
		select {
		case <-s.sideRequested:
		case <-ctx.Done():
		}
	}
	if call.Before != nil {
		call.Before()
	}
	return &call
}

// A Model serves scripts. The zero Model has none.
type Model struct{ scripts sync.Map }

// Script returns a new one, whose key starts with prefix.
func (m *Model) Script(prefix string, calls ...Call) *Script {
	s := &Script{Key: prefix + rand.Text(), calls: calls, sideRequested: make(chan struct{})}
	s.noteSideRequest = sync.OnceFunc(func() { close(s.sideRequested) })
	m.scripts.Store(s.Key, s)
	return s
}

// An api is the wire form of one maker.
type api struct {
	read  func(body []byte) (tools, results []string, _ error)
	write func(w http.ResponseWriter, call *Call)
}

// ServeHTTP goes by the end of the path, so that any host and base URL will do. It refuses a key that no script has.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var form api
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodGet:
		w.WriteHeader(http.StatusUpgradeRequired) // after which Codex does without a WebSocket
		return
	case strings.HasSuffix(path, "/v1/messages"):
		form = api{readAnthropic, writeAnthropic}
	case strings.HasSuffix(path, "/responses"):
		form = api{readOpenAI, writeOpenAI}
	case strings.HasSuffix(path, ":streamGenerateContent"):
		form = api{readGemini, writeGemini}
	default:
		http.NotFound(w, r)
		return
	}
	script, found := m.scripts.Load(cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
	if !found {
		http.Error(w, "no script has that key", http.StatusUnauthorized)
		return
	}
	body, readErr := io.ReadAll(r.Body)
	tools, results, err := form.read(body)
	if err = cmp.Or(readErr, err); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	form.write(w, script.(*Script).answer(r.Context(), Request{Host: r.Host, Path: r.URL.Path, Body: string(body), Tools: tools, Results: results}))
}

// event writes one whose data has its name as "type", and then fields.
func event(w io.Writer, name, fields string) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, strings.TrimSuffix(","+fields, ","))
}

func marshal[T string | map[string]string](value T) string {
	text, _ := json.Marshal(value) // neither type can fail
	return string(text)
}

// textOf returns a JSON string's text, and any other value as it is.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

type namedTool struct{ Name string }

func namesOf(tools []namedTool) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}
