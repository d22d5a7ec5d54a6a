//go:build linux

package run

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

var network struct {
	once sync.Once
	*mocknet.Mocks
	err error
}

// hideMirrors empties, in the tests' own mounts, the files by which this machine may send npm and pip to another registry.
func hideMirrors() (err error) {
	empty := network.Path("empty")
	err = os.WriteFile(empty, nil, 0o644)
	for _, path := range []string{"/etc/pip.conf", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"} {
		if _, missing := os.Stat(path); missing == nil {
			err = errors.Join(err, syscall.Mount(empty, path, "", syscall.MS_BIND, ""))
		}
	}
	return err
}

// A developer is a user in the folder of their project, which is called demo.
type developer struct {
	*users.User
	t       *testing.T
	project string
	// directory is where commands start.
	directory string
}

// newDeveloper makes the project with a script.
func newDeveloper(t *testing.T, kind users.Kind, script string) *developer {
	t.Helper()
	t.Parallel()
	u := users.New(t, kind)
	network.once.Do(func() {
		if network.Mocks, network.err = mocknet.New(filepath.Dir(u.CLI)); network.err == nil {
			serveRegistries(network.Web)
			network.err = errors.Join(network.Enter(), hideMirrors())
		}
	})
	require.NoError(t, network.err)
	d := &developer{User: u, t: t, project: filepath.Join(u.Home, "demo"), directory: u.Home}
	u.Env = append(u.Env, network.Settings()...)
	u.Adjust = func(cmd *exec.Cmd) { cmd.Dir = d.directory }
	u.Offer("git")
	u.WriteFile(".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n[init]\ndefaultBranch = main\n", 0o644)
	d.sh("mkdir demo; cd demo; " + script)
	d.directory = d.project
	return d
}

func (d *developer) variable(name string) (value string) {
	for _, variable := range d.Env {
		if rest, found := strings.CutPrefix(variable, name+"="); found {
			value = rest
		}
	}
	return value
}

func needProgram(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		harness.Lacks(t, name)
	}
	return path
}

// sh runs a script outside any sandbox.
func (d *developer) sh(script string) string {
	d.t.Helper()
	cmd := d.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", "PATH=/usr/bin:/bin; " + script}
	output, err := cmd.CombinedOutput()
	require.NoError(d.t, err, "%s\n%s", script, output)
	return string(output)
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (d *developer) try(stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	cmd := d.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	_ = cmd.Run() // the state tells
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs a script in the project's sandbox, where it must succeed.
func (d *developer) run(script string, flags ...string) outcome {
	d.t.Helper()
	result := d.try("", append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
	require.Zero(d.t, result.code, "%s\n%s%s", script, result.stdout, result.stderr)
	return result
}

// fingerprint tells a project from any that differs in a name, mode, time or byte.
const fingerprint = `find . -printf '%p %m %T@ %l\n' | sort; find . -type f | sort | xargs cksum`
