package mcpserver

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

// An agent uses a server that has the routes of Windows, and a project with the file "my notes".
type agent struct {
	*testing.T
	session *mcp.ClientSession
	project string
}

func newAgent(t *testing.T, options *mcp.ClientOptions, routes ...string) agent {
	project := filepath.Join(wincmdtest.Directory(t), "it's $my project")
	require.NoError(t, os.Mkdir(project, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(project, "my notes"), []byte("seen\n"), 0o644))
	folders, err := hostfs.Open(hostfs.Offer{Path: project})
	require.NoError(t, err)
	p := &policy{system: "windows", folders: folders, routes: append(routes, route.Untrusted)}
	s := &server{policy: p, settings: settings{maxWait: time.Hour}, life: t.Context(), connections: newConnections(p), jobs: job.NewTable(minKeepBytes)}
	ours, theirs := mcp.NewInMemoryTransports()
	_, err = s.front("test", tools()).Connect(t.Context(), theirs, nil)
	require.NoError(t, err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(t.Context(), ours, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, session.Close())
		s.jobs.Close()
		folders.Close()
	})
	return agent{t, session, project}
}

// try returns the text of a refusal, or else the result.
func (a agent) try(arguments string) (out runOutput, refusal string) {
	a.Helper()
	result, err := a.session.CallTool(a.Context(), &mcp.CallToolParams{Name: runTool, Arguments: json.RawMessage(arguments)})
	require.NoError(a, err)
	if result.IsError {
		return out, result.Content[0].(*mcp.TextContent).Text
	}
	text, err := json.Marshal(result.StructuredContent)
	require.NoError(a, err)
	require.NoError(a, json.Unmarshal(text, &out))
	return out, ""
}

func (a agent) run(arguments string) runOutput {
	a.Helper()
	out, refusal := a.try(arguments)
	require.Empty(a, refusal)
	return out
}

func (a agent) refusal(arguments string) string {
	a.Helper()
	_, refusal := a.try(arguments)
	return refusal
}

func TestOnlyRoutesThatExistAreRecommended(t *testing.T) {
	wincmdtest.UseWSB(t)
	wsb := wincmdtest.NewWSB(t)
	offered := func(system string) (properties []string) {
		for _, info := range (&policy{system: system, routes: route.Properties()}).describeRoutes(t.Context()) {
			if require.Equal(t, info.Refused == "", info.Boundary != "", info); info.Refused == "" {
				properties = append(properties, info.Property)
			}
		}
		return properties
	}
	t.Setenv("PATH", filepath.SplitList(os.Getenv("PATH"))[0]) // wsb.exe, and neither wsl.exe nor devcontainer
	require.Equal(t, []string{route.UntrustedWindows}, offered("windows"))
	require.Equal(t, []string{route.LinuxCompatibility, route.Untrusted}, offered("linux"))
	require.Empty(t, offered("darwin"))
	wsb.Set("fail", "list")
	require.Empty(t, offered("windows"))

	require.Equal(t, []any{route.LinuxCompatibility, route.ProjectReproducibility, route.Untrusted}, runSchema("linux").Properties["require"].Enum)
	require.Equal(t, []any{route.LinuxCompatibility, route.Untrusted, route.UntrustedWindows}, runSchema("windows").Properties["require"].Enum)
	require.Equal(t, []any{route.ProjectReproducibility}, runSchema("darwin").Properties["require"].Enum)
	require.NotContains(t, routesHelp("darwin")+oneCommandHint("darwin"), "untrusted")
	onMac, err := route.Choose(route.ProjectReproducibility, "darwin", nil)
	require.NoError(t, err)
	require.NotContains(t, onMac.CannotEnforce("network").Error(), "untrusted")
}

func TestWindowsSandboxAsksFirstAndTellsOnlyWhatWasSeen(t *testing.T) {
	wincmdtest.UseWSB(t)
	wsb := wincmdtest.NewWSB(t)
	const launch = `{"require": "untrusted_windows", "payload": ["my notes"], "command": "exit 3"`
	require.Contains(t, newAgent(t, nil).refusal(launch+"}"), "--allow-route")
	require.Contains(t, newAgent(t, nil).refusal(`{"require": "project_reproducibility", "command": "true"}`), "enum: project_reproducibility")

	questions, answers := make(chan string, 8), make(chan string, 8)
	a := newAgent(t, &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		questions <- request.Params.Message
		return &mcp.ElicitResult{Action: <-answers}, nil
	}}, route.UntrustedWindows)
	require.Contains(t, a.refusal(`{"require": "untrusted_windows", "command": "exit 3"}`), "payload")
	require.Contains(t, a.refusal(launch+`, "stdin": "x"}`), "no stdin")
	require.Contains(t, a.refusal(launch+`, "network": "public"}`), "cannot enforce")
	require.Contains(t, a.run(launch+`, "execute": false}`).Plan, `C:\WDAShare\payload`)
	require.Empty(t, questions)
	answers <- "decline"
	require.Contains(t, a.refusal(launch+"}"), "did not confirm")
	require.Contains(t, <-questions, `-Command "exit 3"`)
	require.Empty(t, wsb.Get("log"))

	for _, c := range []struct {
		exit, more, state, outcome string
		code                       *int
	}{
		{"3", "", "exited", "exited", new(3)}, {"closed", "", "launched", "unknown", nil}, {"never", `, "timeout_seconds": 0.1`, "timed_out", "unknown", nil},
		{"never", `, "background": true`, "running", "unknown", nil},
	} {
		wsb.Unset("running")
		wsb.Set("exit", c.exit)
		answers <- "accept"
		out := a.run(launch + c.more + "}")
		require.Equal(t, []any{c.state, true, c.outcome, c.code}, []any{out.State, out.Launched, out.Outcome, out.ExitCode})
		if c.state != "timed_out" {
			require.FileExists(t, filepath.Join(out.CleanupPath, "bundle/payload/my notes"))
		}
		if c.state == "running" {
			require.Equal(t, "launched", a.run(`{"job": "`+out.Job+`", "stop": true}`).State)
			require.Empty(t, wsb.Get("running"))
			require.NoDirExists(t, out.CleanupPath)
		}
	}
}

func TestTheRoutesThroughWSL(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_DRIVERS") != "all" {
		t.Skip("builds the CLI, so make test-drivers runs it")
	}
	wincmdtest.UseWSL(t)
	wsl := wincmdtest.NewWSL(t)
	wsl.Set("home/user/.profile", "printf Welcome; cd /; export FROM_PROFILE=yes\n")
	a := newAgent(t, nil, route.LinuxCompatibility)

	const plain = `{"require": "linux_compatibility", "env": {"WORD": "it's \"$a\""}, "command": "cat 'my notes'; echo $FROM_PROFILE $WORD $(id -u); pwd; exit 7"`
	plan := a.run(plain + `, "execute": false}`).Plan
	require.Regexp(t, `launch +wsl.exe -d Ubuntu-24.04 --cd "Z:\\.*\\it's \$my project" --exec sh -lc `, plan)
	require.Contains(t, plan, "no containment")
	require.NotContains(t, wsl.Get("log"), "--exec", "a plan starts no distribution")
	out := a.run(plain + "}")
	require.Equal(t, "seen\nyes it's \"$a\" 65534\n/mnt/z"+a.project+"\n", out.Stdout, out.Stderr)
	require.Equal(t, new(7), out.ExitCode)
	require.Equal(t, new(137), a.run(`{"require": "linux_compatibility", "command": "kill -9 $$"}`).ExitCode)

	require.NoError(t, os.WriteFile(filepath.Join(a.project, ".env"), []byte("TOKEN=secret"), 0o644))
	out = a.run(`{"command": "cat 'my notes'; ls -A . /mnt/z /run/WSL 2>/dev/null; echo >made"}`)
	require.Equal(t, "seen\n.:\nmy notes\n", out.Stdout, out.Stderr)
	require.NoFileExists(t, filepath.Join(a.project, "made"))
	out = a.run(`{"payload": [".env"], "command": "cat .env"}`)
	require.Empty(t, out.Stdout, "naming a credential does not take it")

	wsl.Set("list", "* Legacy Stopped 1\n")
	for _, property := range []string{route.Untrusted, route.LinuxCompatibility} {
		require.Contains(t, a.refusal(strings.Replace(plain, route.LinuxCompatibility, property, 1)+"}"), "WSL 1")
	}
}
