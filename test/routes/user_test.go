//go:build linux

package routes

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A user is at a shell, in a project whose name needs quoting.
type user struct {
	t                        *testing.T
	home, project, temporary string
	env                      []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{t: t, home: t.TempDir(), project: filepath.Join(t.TempDir(), "-it's $a project"), temporary: t.TempDir()}
	require.NoError(t, os.Mkdir(u.project, 0o755))
	u.env = []string{harness.RaceSettings, "PATH=" + os.Getenv("PATH"), "HOME=" + u.home, "TMPDIR=" + u.temporary, "TERM=xterm"}
	return u
}

// path makes a name in the project absolute.
func (u *user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.project, name)
}

func (u *user) write(name, content string) string {
	path := u.path(name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(u.t, harness.WithoutForks(func() error { return os.WriteFile(path, []byte(content), 0o644) }))
	return path
}

// do has no controlling terminal, wherever the tests are run from.
func (u *user) do(property string, args ...string) *exec.Cmd {
	program := harness.Binary(u.t, "a13n-sandbox") // first, or its build would use up the context's patience
	cmd := exec.CommandContext(harness.Context(u.t), program, append([]string{"do", "--require", property}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = u.project, u.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (u *user) finish(cmd *exec.Cmd) outcome {
	u.t.Helper()
	var stdout strings.Builder
	stderr := harness.NewLog(u.t)
	cmd.Stdout, cmd.Stderr = &stdout, stderr
	err := cmd.Run()
	require.NotNil(u.t, cmd.ProcessState, "%v", err)
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// output is for a run that must succeed.
func (u *user) output(cmd *exec.Cmd) string {
	u.t.Helper()
	got := u.finish(cmd)
	require.Zero(u.t, got.code, got.stderr)
	return got.stdout
}

// fails is for a run that must end with code, and say each of words.
func (u *user) fails(cmd *exec.Cmd, code int, words ...string) {
	u.t.Helper()
	got := u.finish(cmd)
	require.Equal(u.t, code, got.code, "%q: %s", cmd.Args, got.stderr)
	for _, word := range words {
		require.Contains(u.t, got.stderr, word, "%q", cmd.Args)
	}
}

// A terminal has a command in its foreground, on each stream that was not set otherwise.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	screen *harness.Log
}

func (u *user) onTerminal(cmd *exec.Cmd) *terminal {
	u.t.Helper()
	master, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 31, Cols: 101}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 1})
	require.NoError(u.t, err)
	term := &terminal{u.t, cmd, master, harness.NewLog(u.t)}
	go func() { _, _ = io.Copy(term.screen, master) }()
	u.t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), master.Close() })
	return term
}

func (term *terminal) await(text string) {
	term.t.Helper()
	harness.Until(term.t, "the terminal shows "+text, func() bool { return strings.Contains(term.screen.String(), text) })
}

// answer types keys once the prompt shows, and returns the exit code.
func (term *terminal) answer(prompt, keys string) int {
	term.t.Helper()
	term.await(prompt)
	_, err := term.master.WriteString(keys)
	require.NoError(term.t, err)
	_ = term.cmd.Wait()
	return term.cmd.ProcessState.ExitCode()
}
