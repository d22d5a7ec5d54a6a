package pairing

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A daemon is one run of a13n-envd, with no stdin.
type daemon struct {
	*harness.Launch
	t      *testing.T
	exited chan struct{}
}

func start(t *testing.T, env []string, args ...string) *daemon {
	t.Helper()
	d := &daemon{harness.Prepare(t, harness.Config{Env: env}), t, make(chan struct{})}
	d.Cmd.Args = append(d.Cmd.Args, args...)
	require.NoError(t, d.Cmd.Start())
	go func() {
		defer close(d.exited)
		_ = d.Cmd.Wait()
	}()
	t.Cleanup(func() { d.signal(syscall.SIGTERM) })
	return d
}

func (d *daemon) exitCode() int {
	d.t.Helper()
	select {
	case <-d.exited:
	case <-time.After(harness.Patience):
		_ = d.Cmd.Process.Kill()
		require.FailNow(d.t, "the daemon did not exit")
	}
	return d.Cmd.ProcessState.ExitCode()
}

func (d *daemon) signal(signal syscall.Signal) (exitCode int) {
	d.t.Helper()
	_ = d.Cmd.Process.Signal(signal) // it may have exited
	return d.exitCode()
}

func (d *daemon) stop() {
	d.t.Helper()
	require.Zero(d.t, d.signal(syscall.SIGTERM))
}

// fails returns all that the daemon wrote.
func (d *daemon) fails(reason string) string {
	d.t.Helper()
	assert.Equal(d.t, 1, d.exitCode())
	_, last, _ := strings.Cut(d.Log.String(), "a13n-envd failed: ")
	assert.Contains(d.t, last, reason)
	return d.Log.String()
}

func (d *daemon) says(text string) {
	d.t.Helper()
	harness.Until(d.t, "it says "+text, func() bool { return strings.Contains(d.Log.String(), text) })
}

// A state is a state directory, in which the Host is saved as "lab".
type state string

func newState(t *testing.T) state { return state(filepath.Join(t.TempDir(), "state")) }

func (s state) connect(t *testing.T, target string, args ...string) *daemon {
	t.Helper()
	return start(t, nil, append([]string{"connect", "--state-dir", string(s), target, "--host", "lab"}, args...)...)
}

func (s state) path(name string) string {
	return filepath.Join(string(s), "instances/default/hosts/lab", name)
}

func (s state) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(s.path(name))
	require.NoError(t, err)
	return string(content)
}

func (s state) write(t *testing.T, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(s.path(""), 0o700))
	require.NoError(t, os.WriteFile(s.path(name), []byte(content), 0o600))
}
