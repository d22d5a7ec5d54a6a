//go:build linux

package steps

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

var network struct {
	sync.Once
	*mocknet.Mocks
	err error
}

// connect lets the user's sandboxes reach the mocks, which are all that the tests' network has.
func connect(t *testing.T, u *users.User) *mocknet.Mocks {
	t.Helper()
	network.Do(func() {
		var directory string
		if directory, network.err = os.MkdirTemp(filepath.Dir(u.Home), "mocks-"); network.err != nil {
			return
		}
		if network.Mocks, network.err = mocknet.New(directory); network.err == nil {
			network.err = network.Enter()
		}
	})
	require.NoError(t, network.err)
	u.Env = append(u.Env, network.Settings()...)
	return network.Mocks
}

// newProject makes a repository in the user's home, with each kind of entry.
func newProject(t *testing.T, u *users.User) string {
	t.Helper()
	const script = `mkdir project; cd project; mkdir -p src/empty src/deep
		echo '{}' >package.json; echo 'one' >src/main.js; head -c 70000 /dev/urandom >'src/deep/a b.bin'
		echo '#!/bin/sh' >src/tool; chmod 750 src/tool; ln -s main.js src/link
		git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm Start
		chown -Rh "$0:$0" .`
	cmd := exec.Command("sh", "-ec", script, fmt.Sprint(u.ID))
	cmd.Dir, cmd.Env = u.Home, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", said)
	return filepath.Join(u.Home, "project")
}

type step struct {
	Number          int
	Cause, Label    string
	Undone          bool
	Sample          []struct{ Path, Kind string }
	Reached, Denied []string
}

type log struct {
	Steps   []step
	Current int
}

func logOf(t *testing.T, u *users.User, name string) (l log) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(u.Run("log", name, "--json")), &l))
	return l
}

// labels has each step's cause too.
func (l log) labels() (labels []string) {
	for _, s := range l.Steps {
		labels = append(labels, s.Cause+" "+s.Label)
	}
	return labels
}

// An agent runs each line that it is told, and then its hook. It counts them, which shows that it has not been restarted.
type agent struct {
	t      *testing.T
	orders io.WriteCloser
	lines  *bufio.Scanner
	calls  int
}

const agentScript = `exec 2>&1; calls=0
while read -r order; do
	(eval "$order") </dev/null || echo "failed"
	printf '{"name": "Shell", "arguments": {"command": "%s"}}' "$order" | /run/a13n-envd/step --tool name --input arguments
	echo "call $((calls += 1))"
done`

func startAgent(t *testing.T, u *users.User, name string) *agent {
	t.Helper()
	cmd := u.Command("exec", name, "--", "/bin/sh", "-c", agentScript)
	orders, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = orders.Close(), cmd.Wait() })
	return &agent{t: t, orders: orders, lines: bufio.NewScanner(output)}
}

// call returns the output of an order, which has no quote and must succeed.
func (a *agent) call(order string) string {
	a.t.Helper()
	_, err := fmt.Fprintln(a.orders, order)
	require.NoError(a.t, err)
	a.calls++
	var output []string
	for a.lines.Scan() && !strings.HasPrefix(a.lines.Text(), "call ") {
		output = append(output, a.lines.Text())
	}
	require.Equal(a.t, fmt.Sprint("call ", a.calls), a.lines.Text(), output)
	require.NotContains(a.t, output, "failed")
	return strings.Join(output, "\n")
}
