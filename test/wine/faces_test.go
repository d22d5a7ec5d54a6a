//go:build linux

package wine

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
)

func TestAnAgentCopiesRunsAndAppliesThroughMCP(t *testing.T) {
	m := windows(t)
	m.sh("mkdir src; echo 1 >src/file; echo KEY=1 >.env")
	image := m.pushed()
	server := m.command(slices.Concat(m.cli, []string{"mcp", "--allow-apply", "--allow-image", image})...)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(harness.Context(t), &mcp.CommandTransport{Command: server}, nil)
	require.NoError(t, err)
	defer session.Close()
	call := func(tool string, arguments map[string]string) (answer string, isError bool) {
		arguments["name"] = "box"
		for {
			result, err := session.CallTool(harness.Context(t), &mcp.CallToolParams{Name: "sandbox_" + tool, Arguments: arguments})
			require.NoError(t, err)
			var pending struct{ Job string }
			if answer = result.Content[0].(*mcp.TextContent).Text; json.Unmarshal([]byte(answer), &pending) != nil || pending.Job == "" || tool == "run" {
				return answer, result.IsError
			}
			arguments["job"] = pending.Job
		}
	}
	must := func(tool string, arguments map[string]string) string {
		answer, isError := call(tool, arguments)
		require.False(t, isError, answer)
		return answer
	}

	must("create", map[string]string{"image": image, "network": "none"})
	defer must("delete", map[string]string{})
	must("copy", map[string]string{"direction": "in", "host_path": "z" + onZ(m.project)[1:], "sandbox_path": "/workspace"})
	for _, path := range []string{".ENV", ".env.", ".env::$DATA", `src\..\..`, `C:\windows\win.ini`, "NUL"} {
		answer, isError := call("copy", map[string]string{"direction": "in", "host_path": path, "sandbox_path": "/tmp/taken"})
		require.True(t, isError, "%s: %s", path, answer)
	}
	must("run", map[string]string{"command": "cd /workspace; test ! -e .env && echo 2 >src/file"})
	require.Contains(t, must("diff", map[string]string{}), "+2")
	must("apply", map[string]string{})
	must("copy", map[string]string{"direction": "out", "host_path": `src\twin`, "sandbox_path": "/workspace/src/file"})
	require.Equal(t, "2\n2", m.sh("cat src/file src/twin"))
}

// pushed gives the machine a driver, and returns an image in a registry on the loopback.
func (m *machine) pushed() string {
	m.withDriver()
	bash := imagetest.File("bin/bash", "#!/bin/sh\nexec sh \"$@\"\n", 0o755)
	image := imagetest.Image(m.t, imagetest.Config{Env: []string{"PATH=/bin"}}, imagetest.BusyBoxLayer(m.t), imagetest.Tar(m.t, bash))
	return imagetest.Push(m.t, imagetest.Registry(m.t)+"/busybox:1", image)
}

// serve starts a server, and returns what pattern finds in the first lines that it prints.
func (m *machine) serve(pattern string, args ...string) []string {
	server := m.command(slices.Concat(m.cli, args)...)
	said, err := server.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, server.Start())
	m.t.Cleanup(func() { _, _ = server.Process.Signal(os.Interrupt), server.Wait() })
	var text string
	for lines := bufio.NewScanner(said); lines.Scan(); {
		text += lines.Text() + "\n"
		if found := regexp.MustCompile(pattern).FindStringSubmatch(text); found != nil {
			return found[1:]
		}
	}
	require.FailNow(m.t, "the server has ended", text)
	return nil
}

func request(t *testing.T, method, url, header, value, body string) string {
	r, err := http.NewRequestWithContext(harness.Context(t), method, url, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set(header, value)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Origin", "http://"+r.Host)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, 300, "%s", answer)
	return string(answer)
}

func TestServeLendsASandbox(t *testing.T) {
	m := windows(t)
	image := m.pushed()
	args := []string{"serve", "--listen", "127.0.0.1:0", "--network", "none", "--allow-image", image}
	found := m.serve(`(?s)E2B_API_URL\W+([\w:/.]+).*E2B_API_KEY\W+(\w+)`, args...)
	url, key := found[0], found[1]
	m.refuses("another server of yours", args...)

	var made struct{ SandboxID string }
	require.NoError(t, json.Unmarshal([]byte(request(t, http.MethodPost, url+"/sandboxes", "X-API-Key", key, `{"templateID":"`+image+`","timeout":600}`)), &made))
	require.Equal(t, "Linux\n", m.run("exec", made.SandboxID, "--", "uname"))
	request(t, http.MethodDelete, url+"/sandboxes/"+made.SandboxID, "X-API-Key", key, "")
	require.NotContains(t, m.run("list"), made.SandboxID)
}

func TestThePageShowsAndAppliesChanges(t *testing.T) {
	m := windows(t)
	m.create()
	m.inBox("mkdir src; echo 1 >src/new")
	found := m.serve(`(http://.*)/#token=(.*)`, "ui", "--no-open")
	call := func(name, params string) string {
		return request(t, http.MethodPost, found[0]+"/api/"+name, "Authorization", "Bearer "+found[1], params)
	}
	require.Contains(t, request(t, http.MethodGet, found[0], "Accept", "text/html", ""), "<script")
	step := regexp.MustCompile(`"step":(\d+).*"src/new"`).FindStringSubmatch(call("changes", `{"name":"box"}`))
	require.NotNil(t, step)
	call("apply", `{"name":"box","paths":["src/new"],"reviewed":`+step[1]+`}`)
	require.Equal(t, "1\n", m.files()["src/new"])
}

func TestAPublishedPortOutlivesItsCommandAndEndsWithItsSandbox(t *testing.T) {
	m := windows(t)
	// The tests have a network of their own.
	const address = "127.0.0.1:7001"
	m.run("create", "box", "--image", m.withDriver(), "--network", "none", "--publish", address+":8000")
	m.inBox("echo served >index.html; httpd -p 8000")
	require.Equal(t, "served\n", request(t, http.MethodGet, "http://"+address, "Connection", "close", ""))
	m.run("delete", "--yes", "box")
	harness.Until(t, "the port is closed", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}
