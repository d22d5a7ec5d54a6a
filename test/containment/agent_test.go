//go:build linux

package containment

import (
	"encoding/json"
	"fmt"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A namelessRun is the arguments of MCP's sandbox_run without a name.
type namelessRun struct {
	Command string   `json:"command"`
	Payload []string `json:"payload,omitempty"`
	Write   bool     `json:"write,omitempty"`
}

// askAsAgent makes one call to an MCP server that the caller starts with flags.
func (c *caller) askAsAgent(call namelessRun, flags ...string) outcome {
	c.t.Helper()
	cmd := c.cli(append([]string{"mcp"}, flags...)...)
	cmd.Stderr = harness.NewLog(c.t)
	requests, err := cmd.StdinPipe()
	require.NoError(c.t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, cmd.Start())
	defer func() { _, _ = requests.Close(), cmd.Wait() }()

	var answer struct {
		Result struct {
			Content           []struct{ Text string }
			StructuredContent struct {
				ExitCode       *int `json:"exit_code"`
				Stdout, Stderr string
			}
		}
	}
	arguments, err := json.Marshal(call)
	require.NoError(c.t, err)
	decoder := json.NewDecoder(answers)
	for _, request := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" +
			`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"sandbox_run","arguments":` + string(arguments) + `}}`,
	} {
		_, err = fmt.Fprintln(requests, request)
		require.NoError(c.t, err)
		require.NoError(c.t, decoder.Decode(&answer))
	}
	ran := answer.Result.StructuredContent
	require.NotNil(c.t, ran.ExitCode, "%v", answer.Result.Content)
	return outcome{*ran.ExitCode, ran.Stdout, ran.Stderr}
}

// inPlace returns how a script ends under `do` and in a nameless MCP run, by those names.
func (c *caller) inPlace(script string) map[string]outcome {
	c.t.Helper()
	return map[string]outcome{"do": c.run(sh(script)...), "mcp": c.askAsAgent(namelessRun{Command: script})}
}

// inOverlay is inPlace with writing allowed.
func (c *caller) inOverlay(script string) map[string]outcome {
	c.t.Helper()
	return map[string]outcome{"do --write": c.run(sh(script, "--write")...), "mcp with write": c.askAsAgent(namelessRun{Command: script, Write: true})}
}

// allPrint requires that each run succeeded, and printed stdout.
func (c *caller) allPrint(stdout string, runs map[string]outcome) {
	c.t.Helper()
	for name, got := range runs {
		require.Zero(c.t, got.code, "%s: %s", name, got.stderr)
		require.Equal(c.t, stdout, got.stdout, "%s: %s", name, got.stderr)
	}
}
