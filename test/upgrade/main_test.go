//go:build linux

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A user runs one build of the CLI, in a project under a home of their own.
type user struct {
	t            *testing.T
	cli, project string
	env          []string
	// account is nil for that of the tests.
	account *syscall.Credential
}

func newUser(t *testing.T) user {
	t.Helper()
	t.Parallel()
	home := harness.Directory(t)
	u := user{t: t, cli: harness.Binary(t, "a13n-sandbox"), project: filepath.Join(home, "project")}
	require.NoError(t, os.Mkdir(u.project, 0o755))
	return u.with("HOME="+home, "XDG_CONFIG_HOME=", "XDG_STATE_HOME=", harness.RaceSettings)
}

func (u user) with(variables ...string) user {
	u.env = slices.Concat(u.env, variables)
	return u
}

// ordinary gives the project to an account other than root, and acts as that.
func (u user) ordinary() user {
	if os.Geteuid() != 0 {
		return u
	}
	account := harness.Unprivileged(u.t)
	require.NoError(u.t, filepath.WalkDir(u.project, func(path string, _ os.DirEntry, _ error) error {
		return os.Lchown(path, account.UID, account.GID)
	}))
	u.account = &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}
	return u
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.cli, args...)
	cmd.Env, cmd.Dir = append(os.Environ(), u.env...), u.project
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: u.account}
	return cmd
}

func (u user) run(args ...string) string {
	u.t.Helper()
	return output(u.t, u.command(args...))
}

func (u user) write(name, content string) {
	path := filepath.Join(u.project, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(u.t, os.WriteFile(path, []byte(content), 0o644))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%q: %s", cmd.Args, &stderr)
	return string(stdout)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}
