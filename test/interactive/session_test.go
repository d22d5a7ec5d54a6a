//go:build linux

package interactive

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/harness"
)

func TestCommandsShareASessionByItsID(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.HTTP, harness.GRPC}, func(t *testing.T) {
		server, nap := harness.Serve(t, harness.Config{}), harness.NewNap()
		id := strings.TrimSpace(at(t, server, "session open").output(t))
		napper := at(t, server, "exec", append([]string{"--session", id, "--"}, strings.Fields(string(nap))...)...).start(t)
		nap.Await(t, 1)

		script := at(t, server, "shell", "--session", id)
		script.Stdin = strings.NewReader("test -t 0 || echo no terminal\n")
		require.Equal(t, "no terminal\n", script.output(t))
		require.Regexp(t, `\nprocess-\w+ +running +false +`+string(nap)+"\n$", at(t, server, "session ps", "--session", id).output(t))
		at(t, server, "exec", "--session", id, "--allow-host", "ok.test", "--", "true").fails(t, "for a new Session")
		at(t, server, "exec", "--session", "", "--", "true").fails(t, "the ID is empty")
		at(t, server, "shell", "--session", id, "--attach", "").fails(t, "a terminal's handle")

		at(t, server, "session close", "--session", id).output(t)
		require.Zero(t, nap.Count())
		require.NotZero(t, napper.exitCode(t))
		at(t, server, "exec", "--session", id, "--", "true").fails(t, "the Session has ended")
	})
}

func TestJoiningLeavesTheOwnerInPlace(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.HTTP})
	older, taken := server.Connect(t, client.Options{}).Open(t), server.Connect(t, newest).Open(t)
	taken.Session = try(taken.Daemon.AttachSession(taken.Ctx, taken.Descriptor())).ok(t)
	for _, owner := range []*harness.Session{older, taken} {
		parent := at(t, server, "exec", "--session", owner.Descriptor().GetSessionId(), "--", "sh", "-c", "echo $PPID").output(t)
		require.Equal(t, owner.Sh(t, "echo $PPID"), parent)
	}
}

func TestExecListsWhatWasDeniedAndHidesTheSecret(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	c := newCLI(t, "exec", "--local", "--secret", "TOKEN:ok.test", "--", "sh", "-c", "env; getent hosts no.test; exit 4")
	c.Env = append(c.Env, "TOKEN=made-up-value")
	require.Equal(t, 4, c.exitCode(t))
	require.Contains(t, c.stdout.String(), "TOKEN=")
	require.NotContains(t, c.stdout.String(), "made-up-value")
	require.Contains(t, c.stderr.String(), "denied no.test")
}

func TestAShellOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.HTTP, harness.GRPC}, func(t *testing.T) {
		proxy := new(harness.Proxy)
		server := harness.Serve(t, harness.Config{Proxy: proxy})
		first := at(t, server, "shell")
		keyboard, modes := first.startOnTerminal(t)
		awaitText(t, first.stdout, "$ ")
		try(io.WriteString(keyboard, "code=$((6 * 7)); echo set to $code\r")).ok(t)
		awaitText(t, first.stdout, "set to 42")
		proxy.Cut()
		require.Equal(t, 125, first.exitCode(t))
		require.Equal(t, modes.before, modes.now())

		awaitText(t, first.stdout, "--attach process-")
		_, flags, _ := strings.Cut(first.stdout.String(), "come back with shell ")
		second := at(t, server, "shell", strings.Fields(flags)...)
		keyboard, _ = second.startOnTerminal(t)
		awaitText(t, second.stdout, "set to 42")
		try(io.WriteString(keyboard, "exit $code\r")).ok(t)
		require.Equal(t, 42, second.exitCode(t))
		at(t, server, "shell", strings.Fields(flags)...).fails(t, "no process")
	})
}

func TestExecRunsWithTheStdinThatNohupLeaves(t *testing.T) {
	t.Parallel()
	unreadable := try(os.OpenFile(os.DevNull, os.O_WRONLY, 0)).ok(t)
	defer unreadable.Close()
	c := newCLI(t, "exec", "--local", "--", "sh", "-c", "cat; echo done")
	c.Stdin = unreadable
	require.Equal(t, "done\n", c.output(t))
}

func TestExecSaysOnceThatItCannotRunAFile(t *testing.T) {
	t.Parallel()
	c := newCLI(t, "exec", "--local", "--", "/etc/passwd")
	require.Equal(t, 126, c.exitCode(t))
	require.Equal(t, `a13n-sandbox: cannot run "/etc/passwd": permission denied`+"\n", c.stderr.String())
}
