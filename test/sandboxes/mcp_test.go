//go:build linux

package sandboxes

import (
	"encoding/json"
	"os/exec"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// serve starts an MCP server, and returns a function that calls a tool and returns its result or its refusal as JSON.
func serve(t *testing.T, server *exec.Cmd) func(tool, arguments string) string {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { session.Close() })
	return func(tool, arguments string) string {
		result, err := session.CallTool(harness.Context(t), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		require.NoError(t, err)
		text, err := json.Marshal(result)
		require.NoError(t, err)
		return string(text)
	}
}

func TestAnAgentsSandboxesHaveDefaultLimits(t *testing.T) {
	u := newUser(t)
	harness.NeedNamespaces(t)
	const plan = `{"command": "true", "execute": false}`
	name := u.name("agent-")
	call := serve(t, u.command("mcp", "--max-sandboxes=1000", "--max-wait=10m"))
	require.Contains(t, call("sandbox_create", `{"name": "`+name+`", "pids": 8193}`), "--pids")
	require.Contains(t, call("sandbox_create", `{"name": "`+name+`"}`), "(default); processes 8192 (default)")
	require.Equal(t, "8192", u.inspect(name, "{{.HostConfig.PidsLimit}}"))
	require.Regexp(t, `memory [\d.]+ [GM]iB, pids 8192`, call("sandbox_run", plan))
	require.NotContains(t, serve(t, u.command("mcp", "--pids=none"))("sandbox_run", plan), "pids")

	// An ordinary account has no cgroup here.
	account, ordinary := harness.Unprivileged(t), u.command("mcp", "--max-wait=10m")
	ordinary.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}}
	call = serve(t, ordinary)
	require.Contains(t, call("sandbox_run", `{"command": "echo $((6 * 7))"}`), `"stdout":"42\n"`)
	require.Contains(t, call("env_inspect", `{}`), "no default limit on memory")
}

func TestAnAgentKeepsItsSandboxOfTheFirstFormat(t *testing.T) {
	u := newUser(t)
	name := u.name("old-")
	// The container has no network, whatever its label says.
	u.throughEngine(`for word; do shift; case $word in
		--label=a13n-sandbox.format=*) word=--label=a13n-sandbox.format=1 ;;
		--label=a13n-sandbox.spec=*) word='--label=a13n-sandbox.spec={"preset":"blank","home_mount":"none","network":"open","made_by":"mcp"}' ;;
	esac; set -- "$@" "$word"; done`).run("create", name, "--network=none", "--memory=none", "--pids=none")
	require.Equal(t, "open", u.listed(name).Network)
	call := serve(t, u.command("mcp", "--allow-network", "--max-wait=10m"))
	require.Contains(t, call("sandbox_run", `{"name": "`+name+`", "command": "echo $((6 * 7))"}`), `"stdout":"42\n"`)
}
