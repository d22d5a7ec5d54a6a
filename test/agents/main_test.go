//go:build linux

package agents

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// name is that of each user's sandbox.
const name = "job"

var (
	realAgents, realNode = os.Getenv("SANDBOX_TEST_AGENTS"), os.Getenv("SANDBOX_TEST_NODE")

	model mockmodel.Model
	npm   registry

	// world is valid once a test has a developer.
	world      *mocknet.Mocks
	enterWorld sync.Once
)

// A developer is an ordinary account with a project under its home, and no engine.
type developer struct {
	*users.User
	t       *testing.T
	project string
}

func newDeveloper(t *testing.T, kind users.Kind) *developer {
	t.Helper()
	if realAgents == "" || realNode == "" {
		harness.Lacks(t, "SANDBOX_TEST_AGENTS and SANDBOX_TEST_NODE")
	}
	d := &developer{User: users.New(t, kind), t: t}
	enterWorld.Do(func() {
		directory, err := os.MkdirTemp(filepath.Dir(d.Home), "world-")
		require.NoError(t, err)
		world, err = mocknet.New(directory)
		require.NoError(t, err)
		world.Web.Handle("/", &model)
		world.Web.Handle("registry.npmjs.org/", &npm)
		world.Web.Handle("files.test/", http.FileServer(http.Dir(filepath.Join(realAgents, "bin"))))
		require.NoError(t, world.Enter())
	})
	d.set(world.Settings()...)
	d.set("TERM=xterm-256color")
	d.project = filepath.Join(d.Home, "project")
	d.write(".gitconfig", "[user]\nname = Ada Tester\nemail = ada@example.test\n")
	d.write("project/src/main.txt", "first\n")
	d.outside("git init -q . && git add . && git commit -qm Start")
	d.Adjust = func(cmd *exec.Cmd) { cmd.Dir = d.project }
	return d
}

// withAgents gives the developer the real agents, as tools of their own.
func (d *developer) withAgents() *developer {
	d.write(".config/a13n-sandbox/config.toml", fmt.Sprintf("tools = [%q, %q]\n", realAgents, realNode))
	d.addToPath(filepath.Join(realAgents, "bin"), filepath.Join(realNode, "bin"))
	return d
}

func (d *developer) set(variables ...string) { d.Env = append(d.Env, variables...) }

func (d *developer) addToPath(directories ...string) {
	for i, variable := range d.Env {
		if strings.HasPrefix(variable, "PATH=") {
			d.Env[i] += ":" + strings.Join(directories, ":")
		}
	}
}

// write makes the missing directories of a file below the home.
func (d *developer) write(name, content string) {
	d.t.Helper()
	d.outsideIn(d.Home, `mkdir -p "$(dirname "$0")" && printf %s "$1" >"$0"`, name, content)
}

// outside runs a script as the developer, in their own project.
func (d *developer) outside(script string) string {
	d.t.Helper()
	return d.outsideIn(d.project, script)
}

func (d *developer) outsideIn(directory, script string, arguments ...string) string {
	d.t.Helper()
	cmd := d.Command(append([]string{"-ec", script}, arguments...)...)
	cmd.Path, cmd.Args[0], cmd.Dir, cmd.Env = "/bin/sh", "sh", directory, []string{"HOME=" + d.Home, "PATH=/usr/bin:/bin"}
	output, err := cmd.CombinedOutput()
	require.NoError(d.t, err, "%s\n%s", script, output)
	return string(output)
}

// A step has what the tests read of one in the log.
type step struct {
	Cause, Label string
	Sample       []change
}

type change struct{ Path, Kind string }

func (d *developer) steps() []step {
	d.t.Helper()
	var log struct{ Steps []step }
	require.NoError(d.t, json.Unmarshal([]byte(d.Run("log", "--json")), &log))
	return log.Steps
}

// toolSteps are those that a hook has asked for.
func (d *developer) toolSteps() []step {
	return slices.DeleteFunc(d.steps(), func(s step) bool { return s.Cause != "tool" })
}

// start returns the arguments that start an agent in the developer's sandbox.
func start(agent string, arguments ...string) []string {
	return append([]string{"run", "--name", name, agent, "--"}, arguments...)
}

// onTerminal starts a command on one, which hangs up when the test ends. Nothing is typed.
func (d *developer) onTerminal(arguments ...string) {
	d.t.Helper()
	cmd := d.Command(arguments...)
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	terminal, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 40, Cols: 120}, cmd.SysProcAttr)
	require.NoError(d.t, err)
	var shown bytes.Buffer
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = shown.ReadFrom(terminal) }) // a terminal ends with EIO
	d.t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		reading.Wait()
		if _ = terminal.Close(); d.t.Failed() {
			d.t.Logf("%q showed:\n%s", arguments, controls.ReplaceAllString(shown.String(), " "))
		}
	})
}

// awaitResults waits until the agent has made that many calls. It sends the prompt in its arguments
// only when it has no question left, so on a terminal this shows that it asked none.
func awaitResults(t *testing.T, script *mockmodel.Script, count int) {
	t.Helper()
	harness.Until(t, "the agent has made its calls", func() bool { return len(script.Results()) >= count })
}

// controls matches a terminal's escape sequences, with the space around them.
var controls = regexp.MustCompile(`(\s*\x1b(\[[^A-Za-z]*[A-Za-z]|[\]P_][^\a\x1b]*|.)\s*)+`)
