//go:build linux

package containment

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// secret is what everything out of bounds would give away.
const secret = "hunter2"

// A caller is a user at a shell. All its files are open to the account that its
// sandboxes run as, so that only the sandbox can be what stops a command.
type caller struct {
	t        *testing.T
	ordinary bool
	account  harness.Account

	home, project, temporary string
	// directory is the current one, which is the project at first.
	directory string
	env       []string
}

func asEach(t *testing.T, test func(*testing.T, *caller)) {
	t.Helper()
	t.Parallel()
	t.Run("root", func(t *testing.T) { t.Parallel(); test(t, newCaller(t, false)) })
	t.Run("ordinary", func(t *testing.T) { t.Parallel(); test(t, newCaller(t, true)) })
}

func newCaller(t *testing.T, ordinary bool) *caller {
	t.Helper()
	if !ordinary {
		harness.NeedRoot(t)
	}
	base, err := os.MkdirTemp(visible, "")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(base, 0o755))
	c := &caller{
		t: t, ordinary: ordinary, account: harness.Unprivileged(t),
		home: base + "/home", project: base + "/project", directory: base + "/project", temporary: harness.Directory(t),
	}
	c.env = []string{harness.RaceSettings, "PATH=/usr/bin:/bin", "HOME=" + c.home, "TMPDIR=" + c.temporary, "TOKEN=" + secret}
	c.write(c.home+"/.ssh/id_ed25519", secret)
	c.write("notes", "granted\n")
	return c
}

// asEachAtHome gives the caller its project under its home, as most users have it.
func asEachAtHome(t *testing.T, test func(*testing.T, *caller)) {
	t.Helper()
	asEach(t, func(t *testing.T, c *caller) {
		c.project, c.directory = c.home+"/project", c.home+"/project"
		c.write("notes", "granted\n")
		test(t, c)
	})
}

// outside runs a script with no sandbox, as the sandboxes' account.
func (c *caller) outside(script string) string {
	c.t.Helper()
	got := c.finish(c.command(true, "bash", "-ec", script))
	require.Zero(c.t, got.code, got.stderr)
	return got.stdout
}

// path makes a name in the project absolute.
func (c *caller) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.project, name)
}

func (c *caller) mkdir(name string) string {
	path := c.path(name)
	if _, err := os.Stat(path); err != nil {
		c.mkdir(filepath.Dir(path))
		require.NoError(c.t, os.Mkdir(path, 0o755))
		require.NoError(c.t, os.Chown(path, c.account.UID, c.account.GID))
	}
	return path
}

func (c *caller) write(name, content string) string {
	path := c.path(name)
	c.mkdir(filepath.Dir(path))
	require.NoError(c.t, harness.WithoutForks(func() error { return os.WriteFile(path, []byte(content), 0o755) }))
	require.NoError(c.t, os.Chown(path, c.account.UID, c.account.GID))
	return path
}

func (c *caller) read(name string) string {
	content, err := os.ReadFile(c.path(name))
	require.NoError(c.t, err)
	return string(content)
}

func (c *caller) list(name string) (names []string) {
	entries, err := os.ReadDir(c.path(name))
	require.NoError(c.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (c *caller) command(unprivileged bool, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(harness.Context(c.t), program, args...)
	cmd.Dir, cmd.Env = c.directory, c.env
	if unprivileged && os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(c.account.UID), Gid: uint32(c.account.GID)}}
	}
	return cmd
}

func (c *caller) cli(args ...string) *exec.Cmd {
	return c.command(c.ordinary, harness.Binary(c.t, "a13n-sandbox"), args...)
}

// sh makes the arguments of a `do` that runs script.
func sh(script string, flags ...string) []string {
	return append(append([]string{"do"}, flags...), "--", "bash", "-c", script)
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (c *caller) finish(cmd *exec.Cmd) outcome {
	c.t.Helper()
	var stdout strings.Builder
	stderr := harness.NewLog(c.t)
	cmd.Stdout, cmd.Stderr = &stdout, stderr
	err := cmd.Run()
	require.NotNil(c.t, cmd.ProcessState, "%v", err)
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (c *caller) run(args ...string) outcome {
	c.t.Helper()
	return c.finish(c.cli(args...))
}

// output is for a run that must succeed.
func (c *caller) output(args ...string) string {
	c.t.Helper()
	got := c.run(args...)
	require.Zero(c.t, got.code, got.stderr)
	return got.stdout
}

// fails is for a run that must end with code, and say each of words.
func (c *caller) fails(args []string, code int, words ...string) {
	c.t.Helper()
	got := c.run(args...)
	assert.Equal(c.t, code, got.code, "%q: %s", args, got.stderr)
	for _, word := range words {
		assert.Contains(c.t, got.stderr, word, "%q", args)
	}
}

// start returns once the command has printed its first line.
func (c *caller) start(cmd *exec.Cmd) *exec.Cmd {
	c.t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(c.t, err)
	cmd.Stderr = harness.NewLog(c.t)
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(c.t, err)
	return cmd
}

// serve answers every connection with text.
func serve(t *testing.T, network, address, text string) net.Addr {
	t.Helper()
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}()
	return listener.Addr()
}

// fetch is a bash command that prints what address answers.
func fetch(address net.Addr) string {
	return fmt.Sprintf("cat </dev/tcp/%s", strings.Replace(address.String(), ":", "/", 1))
}
