package mcpserver

import (
	"context"
	"errors"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
)

// routesHelp tells only of what the system goos has.
func routesHelp(goos string) string {
	const byRequire = "Without a name, in a fresh boundary that is chosen by require, and removed afterwards. "
	switch goos {
	case "linux":
		return byRequire + "The default, untrusted, needs no container: it has the host's programs and offered folders, read-only, and no network."
	case "windows":
		return byRequire + "The default, untrusted, takes WSL: it has the distribution's programs, a copy of the first offered folder in /workspace, and no network."
	default:
		return "This host confines no command without a name, so make a sandbox first."
	}
}

// runSchema lets require name only the routes that the system goos has.
func runSchema(goos string) *jsonschema.Schema {
	schema := schemaOf[runInput](true)
	require := schema.Properties["require"]
	for _, property := range route.PropertiesOn(goos) {
		if require.Enum = append(require.Enum, property); property == route.UntrustedWindows {
			schema.Properties["command"].Description += ", or for " + property + " one of PowerShell"
		}
	}
	return schema
}

func oneCommandHint(goos string) string {
	if !slices.Contains(route.PropertiesOn(goos), route.Untrusted) {
		return ""
	}
	return " For one command, call sandbox_run without a name."
}

// A windowInfo is what only a run in Windows Sandbox tells.
type windowInfo struct {
	Launched    bool   `json:"launched,omitempty" jsonschema:"Windows Sandbox has started. It gives no output"`
	Outcome     string `json:"outcome,omitempty" enum:"unknown exited" jsonschema:"With launched: unknown, unless exit_code was observed"`
	CleanupPath string `json:"cleanup_path,omitempty" jsonschema:"With launched: the host's folder with the copy of the payload, to be deleted once the Sandbox is closed"`
}

func (o *runOutput) setWindow(w *route.Window, hasEnded bool) {
	o.windowInfo = windowInfo{Launched: true, Outcome: "unknown", CleanupPath: w.CleanupPath}
	switch {
	case !hasEnded:
		return
	case w.Outcome.ExitCode != nil:
		o.State, o.Outcome, o.ExitCode = "exited", "exited", new(int(*w.Outcome.ExitCode))
	case w.Outcome.HasTimedOut:
		o.State = "timed_out"
	default:
		o.State = "launched"
		o.note("the command's end was not seen: %v", w.Outcome.Cause)
	}
	o.note("%s", w.Afterwards())
}

// confirmWindow returns the question to put before Windows Sandbox is launched, or nil to go on.
// The call then comes again with the answer. With a client that cannot ask, --allow-route is the consent.
func (s *server) confirmWindow(ctx context.Context, request *mcp.CallToolRequest, in runInput) (*mcp.CallToolResult, error) {
	if in.Require != route.UntrustedWindows || in.Job != "" || in.onlyPlans() || !canElicit(request.ClientCapabilities()) {
		return nil, nil
	}
	if form, isAnswered := request.Params.InputResponses[answerField].(*mcp.ElicitResult); isAnswered && form.Action == "accept" {
		return nil, nil
	} else if isAnswered {
		return nil, errors.New("the user did not confirm: nothing was launched")
	}
	place, err := s.place(in.launch)
	if err != nil {
		return nil, err
	}
	plan, err := place.plan(ctx)
	if err != nil {
		return nil, err
	}
	question := &mcp.ElicitParams{
		Mode: "form", Message: "Launch Windows Sandbox?\n\n" + exit.Printable(plan),
		RequestedSchema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}},
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{answerField: question}}, nil
}
