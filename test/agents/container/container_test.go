//go:build linux

// Package container runs a real agent on the container driver. It is apart from the other tests of
// agents, which have processes of their own and so cannot enter a container's network.
package container

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/mocknet"
)

func TestMain(m *testing.M) { harness.Main(m) }

// engine puts each container that has a host name, and so each sandbox, into the network of another.
const engine = `#!/bin/sh
for word; do
  shift
  case $word in
    --hostname=*) set -- "$@" --network=container:%s --volume=%s:/etc/resolv.conf:ro ;;
    *) set -- "$@" "$word" ;;
  esac
done
exec docker "$@"
`

const profile = `extends = "claude"
install.script = 'cd "$PREFIX/bin"; curl -fsSO https://files.test/claude; chmod +x claude'
install.hosts = ["files.test"]
`

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%q\n%s%s", cmd.Args, stdout, &stderr)
	return string(stdout)
}

// closedNetwork returns a container whose network has world and nothing else.
func closedNetwork(t *testing.T, world *mocknet.Mocks) string {
	holder := strings.TrimSpace(output(t, exec.Command("docker", "run", "--detach", "--rm", "--network=none", harness.NeedImage(t), "sleep", "1800")))
	t.Cleanup(func() { output(t, exec.Command("docker", "rm", "--force", holder)) })
	pid := output(t, exec.Command("docker", "inspect", "--format={{.State.Pid}}", holder))
	require.NoError(t, harness.InNetworkOf(strings.TrimSpace(pid), world.Furnish))
	return holder
}

func TestClaudeCodeIsInstalledAndWorksInAContainer(t *testing.T) {
	harness.NeedNamespaces(t)
	agents := os.Getenv("SANDBOX_TEST_AGENTS")
	if agents == "" {
		harness.Lacks(t, "SANDBOX_TEST_AGENTS")
	}
	var model mockmodel.Model
	world, err := mocknet.New(harness.Directory(t))
	require.NoError(t, err)
	world.Web.Handle("/", &model)
	world.Web.Handle("files.test/", http.FileServer(http.Dir(filepath.Join(agents, "bin"))))
	script := model.Script("sk-ant-api03-", mockmodel.Call{Shell: "echo second >>main.txt"}, mockmodel.Call{Shell: "rm main.txt; touch /mnt/agents/x"})

	home := t.TempDir()
	for name, content := range map[string]string{
		"engine":           fmt.Sprintf(engine, closedNetwork(t, world), world.Path("resolv.conf")),
		"project/main.txt": "first\n",
		".config/a13n-sandbox/agents/claude.toml": profile,
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o700))
	}
	cli := func(arguments ...string) *exec.Cmd {
		cmd := exec.Command(harness.Binary(t, "a13n-sandbox"), arguments...)
		cmd.Dir, cmd.Env = filepath.Join(home, "project"), append(world.Settings(), harness.RaceSettings,
			"HOME="+home, "PATH="+os.Getenv("PATH"), "DOCKER_HOST="+os.Getenv("DOCKER_HOST"),
			"A13N_SANDBOX_ENGINE="+filepath.Join(home, "engine"), "ANTHROPIC_API_KEY="+script.Key)
		return cmd
	}
	name := "agent-" + strings.ToLower(rand.Text())
	t.Cleanup(func() { _ = cli("delete", "--yes", name).Run() }) // it may not have been made

	require.Contains(t, output(t, cli("run", "--name", name, "--driver=container", "--image", harness.ImageName(), "claude", "--", "-p", "Do the task")), mockmodel.Done)
	require.Contains(t, script.Results()[1], "Read-only")
	require.Contains(t, output(t, cli("log", name)), "Bash: echo second >>main.txt")
	output(t, cli("undo", name))
	output(t, cli("apply", name))
	applied, err := os.ReadFile(filepath.Join(home, "project", "main.txt"))
	require.NoError(t, err)
	require.Equal(t, "first\nsecond\n", string(applied))
}
