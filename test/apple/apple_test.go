//go:build linux

package apple

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
	"a13n-sandbox/test/programs"
)

func TestMain(m *testing.M) { users.Main(m) }

// A mac is root, as the stand-in needs, in the folder of a project. The apple driver is its default.
type mac struct {
	*users.User
	// service has the stand-in's state.
	service, project string
}

func newMac(t *testing.T) mac {
	if os.Getenv("SANDBOX_TEST_DRIVERS") != "all" {
		t.Skip("make test-drivers runs this")
	}
	u := users.New(t, users.Root)
	m := mac{u, t.TempDir(), filepath.Dir(u.WriteFile("demo/file", "one\n", 0o644))}
	bin := t.TempDir()
	require.NoError(t, programs.Build(bin, "a13n-sandbox/test/standin/container"))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	u.Offer("container", "cp", "tar", "git")
	u.Env = append(u.Env, "CONTAINER_STANDIN="+m.service, "A13N_SANDBOX_DRIVER=apple")
	u.Adjust = func(cmd *exec.Cmd) { cmd.Dir = m.project }
	return m
}

func (m mac) requireNoContainer(t *testing.T) {
	t.Helper()
	left, _ := os.ReadDir(m.service + "/containers")
	require.Empty(t, left)
}

// useDebian makes the base of presets one in which packages only seem to be installed, since the stand-in has no network.
func (m mac) useDebian(t *testing.T) {
	root, err := os.ReadFile(strings.TrimPrefix(imagetest.Debian(t), "tar:"))
	require.NoError(t, err)
	base := imagetest.Image(t, imagetest.Config{}, root, imagetest.Tar(t, imagetest.Directory("etc/sudoers.d", 0o755),
		imagetest.File("usr/local/bin/apt-get", "#!/bin/sh\necho $(id -u) $* >>/asked\n", 0o755), imagetest.File("usr/local/bin/visudo", "#!/bin/sh\n", 0o755)))
	m.Env = append(m.Env, "A13N_SANDBOX_BASE_IMAGE="+imagetest.Layout(t, base))
}

func TestARunIsReviewedAndTakenBack(t *testing.T) {
	m := newMac(t)
	image := imagetest.BusyBox(t)
	m.Run("run", "--image", image, "--", "sh", "-c", "echo two >file")
	require.Contains(t, m.Run("list"), "apple")
	m.Run("run", "--", "sh", "-c", "echo three >file")
	require.Contains(t, m.Run("diff"), "-one\n+three\n")
	m.Run("undo")
	m.Run("apply")
	applied, err := os.ReadFile(m.project + "/file")
	require.NoError(t, err)
	require.Equal(t, "two\n", string(applied))
	require.Equal(t, "two\n", m.Run("do", "--image", image, "--", "cat", "file"))
	m.Run("delete", "--yes", "demo")
	m.requireNoContainer(t)
}

func TestAPresetIsBuiltAsRootAndServesAnAgent(t *testing.T) {
	m := newMac(t)
	m.useDebian(t)
	require.NoError(t, os.WriteFile(m.service+"/slow-boot", []byte(".."), 0o600))
	own := m.WriteFile("own.toml", "packages = ['cowsay']\nscript = 'id -u >/built-by'\n[env]\nWORD = 'set'\n", 0o644)
	m.Run("create", "box", "--preset", own, "--yes")
	require.Regexp(t, `^sandbox set 0\n0 install .* cowsay\n$`, m.Sh("box", "touch file; echo $(id -un) $WORD $(cat /built-by); grep cowsay /asked"))
	m.Run("delete", "--yes", "box")

	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: m.Command("mcp", "--max-wait=10m")}, nil)
	require.NoError(t, err)
	defer session.Close()
	call := func(tool, arguments string) string {
		result, err := session.CallTool(harness.Context(t), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		require.NoError(t, err)
		text, err := json.Marshal(result)
		require.NoError(t, err)
		require.False(t, result.IsError, "%s", text)
		return string(text)
	}
	require.Contains(t, call("sandbox_create", `{"name": "agents"}`), "a virtual machine")
	require.Contains(t, call("sandbox_run", `{"name": "agents", "command": "echo $((6 * 7))"}`), `"stdout":"42\n"`)
	call("sandbox_delete", `{"name": "agents"}`)
	m.requireNoContainer(t)
}

func TestTheServerLendsASandbox(t *testing.T) {
	const key = "e2b_a11ce0000000000000000000"
	m, registry := newMac(t), imagetest.Registry(t)
	image := imagetest.Push(t, registry+"/busybox:1", imagetest.Image(t, imagetest.Config{Env: []string{"PATH=/bin"}}, imagetest.BusyBoxLayer(t)))
	server := m.Command("serve", "--listen", "127.0.0.1:0", "--keys", m.WriteFile("keys.txt", "alice="+key+"\n", 0o600), "--allow-image", registry+"/*")
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	_, url, _ := strings.Cut(strings.TrimSpace(line), "=")

	var box struct{ SandboxID, EnvdAccessToken string }
	call := func(method, path, body string, status int) []byte {
		request, err := http.NewRequestWithContext(harness.Context(t), method, url+path, strings.NewReader(body))
		require.NoError(t, err)
		if request.Header.Set("X-Api-Key", key); strings.HasPrefix(path, "/files") {
			request.Header = http.Header{"E2b-Sandbox-Id": {box.SandboxID}, "X-Access-Token": {box.EnvdAccessToken}}
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, status, response.StatusCode, "%s", answer)
		return answer
	}
	require.NoError(t, json.Unmarshal(call("POST", "/v2/sandboxes", `{"templateID": "`+image+`"}`, http.StatusCreated), &box))
	require.Contains(t, string(call("GET", "/files?path=/etc/passwd", "", http.StatusOK)), "app:x:1000")
	require.Contains(t, m.Run("list"), "apple")
	call("DELETE", "/sandboxes/"+box.SandboxID, "", http.StatusNoContent)
	m.requireNoContainer(t)
}

func TestDoctorTellsWhatAMacHas(t *testing.T) {
	m := newMac(t)
	test := []string{"doctor", "--test", "--image", imagetest.BusyBox(t)}
	require.Regexp(t, `(?m)^apple_driver +available `, m.Run("doctor"))
	require.Contains(t, m.Run(test...), "The apple driver has passed")

	require.NoError(t, os.WriteFile(m.service+"/no-nftables", nil, 0o600))
	report := m.Fail(test...)
	require.Regexp(t, `\nreset +ok .*\npublic +FAILED .*kernel set.*\npolicy +FAILED .*kernel set.*\ndelete +ok `, report)
	m.requireNoContainer(t)

	require.NoError(t, os.WriteFile(m.service+"/down", []byte("unregistered"), 0o600))
	require.Regexp(t, "(?m)^apple_driver +missing .*\n +remedy: run `container system start", m.Run("doctor"))
	require.NoError(t, os.WriteFile(m.service+"/down", []byte("starting"), 0o600))
	require.Regexp(t, `(?m)^apple_driver +unknown `, m.Run("doctor"))
}
