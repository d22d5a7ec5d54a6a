//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A cli is one run of a13n-sandbox exec.
type cli struct {
	*exec.Cmd
	stdout    strings.Builder
	stderr    *harness.Log
	temporary string
}

func newCLI(t *testing.T, args ...string) *cli {
	c := &cli{stderr: harness.NewLog(t), temporary: harness.Directory(t)}
	c.Cmd = exec.CommandContext(harness.Context(t), harness.Binary(t, "a13n-sandbox"), append([]string{"exec"}, args...)...)
	c.Env = []string{"PATH=/usr/bin:/bin", "TMPDIR=" + c.temporary, harness.RaceSettings}
	c.Dir, c.Stdout, c.Stderr = harness.Directory(t), &c.stdout, c.stderr
	// As under a shell's job control, so that a test can press Ctrl-C.
	c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return c
}

func localScript(t *testing.T, nap harness.Nap, script string) *cli {
	return newCLI(t, "--local", "--", "sh", "-c", strings.ReplaceAll(script, "NAP", string(nap)))
}

// exitCode runs the CLI if need be, and checks that it left no state behind.
func (c *cli) exitCode(t *testing.T) int {
	t.Helper()
	if c.Process == nil {
		require.NoError(t, c.Start())
	}
	_ = c.Wait() // the code says it all
	require.Empty(t, try(os.ReadDir(c.temporary)).ok(t))
	return c.ProcessState.ExitCode()
}

// talk starts the CLI with pipes for its stdin and stdout.
func (c *cli) talk(t *testing.T) (io.WriteCloser, io.ReadCloser) {
	c.Stdout = nil
	stdin, stdout := try(c.StdinPipe()).ok(t), try(c.StdoutPipe()).ok(t)
	require.NoError(t, c.Start())
	return stdin, stdout
}

func (c *cli) pressCtrlC(t *testing.T) {
	require.NoError(t, syscall.Kill(-c.Process.Pid, syscall.SIGINT))
}

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	try(io.ReadFull(r, got)).ok(t)
	require.Equal(t, want, string(got))
}

func TestExecPassesStreamsAndExitCodeThrough(t *testing.T) {
	t.Parallel()
	c, data := localScript(t, "", "cat; pwd >&2; exit 42"), noise(1<<20)
	c.Stdin = bytes.NewReader(data)
	require.Equal(t, 42, c.exitCode(t))
	require.True(t, string(data) == c.stdout.String())
	require.Equal(t, c.Dir+"\n", c.stderr.String())
}

func TestExecPassesBytesOnAsTheyCome(t *testing.T) {
	t.Parallel()
	c := localScript(t, "", `printf 'name? '; read name; printf "hello $name"`)
	stdin, stdout := c.talk(t)
	expect(t, stdout, "name? ")
	try(io.WriteString(stdin, "you\n")).ok(t)
	expect(t, stdout, "hello you")
	require.Zero(t, c.exitCode(t), "although stdin is still open")
}

func TestExecReachesADaemonThroughAnyCommand(t *testing.T) {
	t.Parallel()
	via := fmt.Sprintf(`env A13N_ENVD_FULL_CONTROL=true A13N_ENVD_DEVICE_ID=via 'PLACE=far away' "%s"`, harness.Binary(t, "a13n-envd"))
	c := newCLI(t, "--via", via, "-e", "SET=a=b c", "-e", "PASSED", "-w", "sub", "--", "./tool", "-c", `echo "$PLACE,$SET,$PASSED,$PWD,$1"`, "sh", "--help")
	c.Env = append(c.Env, "PASSED=on")
	require.NoError(t, os.Mkdir(c.Dir+"/sub", 0o755))
	require.NoError(t, os.Symlink("/bin/sh", c.Dir+"/sub/tool"))
	require.Zero(t, c.exitCode(t))
	require.Equal(t, "far away,a=b c,on,"+c.Dir+"/sub,--help\n", c.stdout.String())
	require.Empty(t, c.stderr.String())
}

func TestTheTokenForURLsReachesNoOtherDaemonsCommands(t *testing.T) {
	t.Parallel()
	c := localScript(t, "", `echo "${A13N_SANDBOX_TOKEN-unset}"`)
	c.Env = append(c.Env, "A13N_SANDBOX_TOKEN=made-up")
	require.Zero(t, c.exitCode(t))
	require.Equal(t, "unset\n", c.stdout.String())
}

func TestExecSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	local := func(args ...string) []string { return append([]string{"--local"}, args...) }
	for _, want := range []struct {
		args  []string
		code  int
		cause string
	}{
		{local("--", "sh", "-c", "kill -TERM $$"), 143, `^$`},
		{local("--", "sh", "-c", "kill -USR1 $$"), 128 + int(syscall.SIGUSR1), `^$`},
		{local("--session", "session-1", "--", "true"), 125, "--session needs --url"},
		{local("--timeout", "50ms", "--", "sleep", "600"), 124, "timed out"},
		{local("--", "no-such-program"), 127, "no-such-program"},
		{local("--", "./absent"), 127, "absent"},
		{local("--", "/etc/passwd"), 126, "/etc/passwd"},
		{local("-w", "/no/such/place", "--", "true"), 125, "directory"},
		{local("-e", "UNSET_HERE", "--", "true"), 125, "UNSET_HERE"},
		{local("--colour", "--", "true"), 125, "--colour"},
		{local("true"), 125, "after --"},
		{local("--via", "cat", "--", "true"), 125, "choose one"},
		{[]string{"--", "true"}, 125, "name a target"},
		{[]string{"--via", "no-such-engine", "--", "true"}, 125, "no-such-engine"},
		{[]string{"--via", "echo hello", "--", "true"}, 125, "does not speak EIP"},
		{[]string{"--via", "env A13N_ENVD_BOGUS=1 " + harness.Binary(t, "a13n-envd"), "--", "true"}, 125, "A13N_ENVD_BOGUS"},
	} {
		c := newCLI(t, want.args...)
		require.Equal(t, want.code, c.exitCode(t), want.args)
		require.Regexp(t, want.cause, c.stderr.String())
		require.Empty(t, c.stdout.String())
	}
}

func TestExecPassesMoreOutputThanTheDaemonKeeps(t *testing.T) {
	t.Parallel()
	c, data := newCLI(t, "--local", "--", "cat"), noise(8<<20)
	c.Env, c.Stdin = append(c.Env, `A13N_ENVD_CONFIG_JSON={"limits": {"max_output_bytes_per_stream": 200000}}`), bytes.NewReader(data)
	require.Zero(t, c.exitCode(t))
	require.Equal(t, digest(data), digest([]byte(c.stdout.String())))
}

func TestExecForwardsSignals(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		nap := harness.NewNap()
		c := localScript(t, nap, "exec NAP")
		require.NoError(t, c.Start())
		nap.Await(t, 1)
		require.NoError(t, syscall.Kill(-c.Process.Pid, signal))
		require.Equal(t, code, c.exitCode(t))
		require.Empty(t, c.stderr.String())
	}
}

func TestASecondCtrlCKillsTheCommand(t *testing.T) {
	t.Parallel()
	nap := harness.NewNap()
	c := localScript(t, nap, "trap 'echo caught' INT; NAP & while :; do wait; done")
	_, stdout := c.talk(t)
	nap.Await(t, 1)
	c.pressCtrlC(t)
	expect(t, stdout, "caught\n")
	c.pressCtrlC(t)
	require.Equal(t, 137, c.exitCode(t))
	require.Zero(t, nap.Count())
}

func TestCtrlCStopsWaitingForATargetThatNeverAnswers(t *testing.T) {
	t.Parallel()
	nap := harness.NewNap()
	c := newCLI(t, "--via", string(nap), "--", "true")
	require.NoError(t, c.Start())
	nap.Await(t, 1)
	c.pressCtrlC(t)
	require.Equal(t, 130, c.exitCode(t))
	require.Zero(t, nap.Count())
}

func TestExecEndsQuietlyWhenItsReaderLeaves(t *testing.T) {
	t.Parallel()
	nap := harness.NewNap()
	c := localScript(t, nap, "NAP & yes")
	_, stdout := c.talk(t)
	expect(t, stdout, "y\n")
	require.NoError(t, stdout.Close())
	require.Equal(t, 141, c.exitCode(t))
	require.Empty(t, c.stderr.String())
	require.Zero(t, nap.Count())
}
