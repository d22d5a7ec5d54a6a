//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func TestEveryWayOfStoppingLeavesNoProcess(t *testing.T) {
	t.Parallel()
	signal := func(s os.Signal) func(*testing.T, *harness.Raw) {
		return func(t *testing.T, r *harness.Raw) { require.NoError(t, r.Cmd.Process.Signal(s)) }
	}
	for name, stop := range map[string]func(*testing.T, *harness.Raw){
		"EOF":     func(_ *testing.T, r *harness.Raw) { r.CloseStdin() },
		"SIGTERM": signal(syscall.SIGTERM),
		"SIGINT":  signal(syscall.SIGINT),
	} {
		t.Run(name, func(t *testing.T) {
			r, nap := harness.OpenRaw(t, harness.Config{}), harness.NewNap()
			r.Send(&eipv1.ShellExecParams{Context: r.Fresh(), Request: napping(nap, "trap '' TERM INT HUP; (setsid NAP &); NAP & NAP")})
			nap.Await(t, 3)
			family := procfs.Descendants(r.Cmd.Process.Pid)

			stop(t, r)
			require.Zero(t, r.ExitCode())
			for _, p := range family {
				require.NoDirExists(t, fmt.Sprint("/proc/", p.PID), p.CommandLine)
			}
		})
	}
}

func TestWorkersTidyUpAfterAKilledDaemon(t *testing.T) {
	t.Parallel()
	r, nap := harness.OpenRaw(t, harness.Config{}), harness.NewNap()
	r.Send(&eipv1.ShellExecParams{Context: r.Fresh(), Request: napping(nap, "setsid NAP & NAP")})
	nap.Await(t, 2)
	require.NoError(t, r.Cmd.Process.Kill())
	require.Equal(t, -1, r.ExitCode())
	nap.Await(t, 0)
}

func TestWithNoInputTheDaemonExitsCleanly(t *testing.T) {
	t.Parallel()
	require.Empty(t, try(harness.Prepare(t, harness.Config{}).Cmd.Output()).ok(t))
}

func TestAnExpiredDaemonDoesNotStart(t *testing.T) {
	t.Parallel()
	l := harness.Prepare(t, harness.Config{Env: []string{"A13N_ENVD_EXPIRES_AT=2001-02-03T04:05:06+01:00"}})
	require.EqualError(t, l.Cmd.Run(), "exit status 1")
	require.Contains(t, l.Log.String(), "expired at 2001-02-03T04:05:06+01:00")
}

func TestLogsAreJSONLines(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Env: []string{"A13N_ENVD_LOG_LEVEL=debug"}})
	s.Sh(t, "echo not-json >&2")
	require.NoError(t, s.Daemon.Close())
	require.NotEmpty(t, s.Log.String())
	for line := range strings.Lines(s.Log.String()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

func TestAnOrdinaryUserNeedsNoIDs(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Ordinary: true})
	require.Equal(t, fmt.Sprintln(s.Account.UID), s.Sh(t, "id -u"))
	try(s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Path: s.Path("d")})).ok(t)
}

func TestARestartKeepsTheDeviceAndNoHandle(t *testing.T) {
	t.Parallel()
	home := harness.Directory(t)
	config := harness.Config{Env: []string{"A13N_ENVD_RUNTIME_DIR=" + home + "/run", "A13N_ENVD_STATE_DIR=" + home + "/state"}}
	before := harness.Open(t, config)
	old := before.Spawn(t, napping(harness.NewNap(), "NAP"))
	require.NoError(t, before.Daemon.Close())

	after, nap := harness.Open(t, config), harness.NewNap()
	require.Equal(t, before.Descriptor().GetDeviceId(), after.Descriptor().GetDeviceId())
	require.NotEqual(t, before.Descriptor().GetGeneration(), after.Descriptor().GetGeneration())
	after.Spawn(t, napping(nap, "NAP"))
	requireForeign(t, after, old)
	nap.Await(t, 1)
}

func TestSettingsWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Config{
		JSON: "\uFEFF{\r\n\"name\": \"from JSON\",\r\n\"description\": \"from JSON\"\r\n}\r\n",
		Env:  []string{"A13N_ENVD_NAME=from a variable", "A13N_ENVD_FULL_CONTROL=True"},
	})
	require.Equal(t, "from a variable", d.Descriptor().GetDisplayName())
	require.Equal(t, "from JSON", d.Descriptor().GetDescription())
	require.Contains(t, d.Descriptor().GetAvailableMethods(), "shell.exec")
}

func TestAFailedStartNamesItsCause(t *testing.T) {
	t.Parallel()
	shut, running := harness.Directory(t), harness.Start(t, harness.Config{})
	require.NoError(t, os.Chmod(shut, 0o555))
	for cause, config := range map[string]harness.Config{
		"A13N_ENVD_FULL_CONTROL": {Env: []string{"A13N_ENVD_FULL_CONTRL=true"}},
		"A13N_ENVD_ALLOW_SUDO":   {Env: []string{"A13N_ENVD_ALLOW_SUDO=perhaps"}},
		"max_sessions":           {JSON: `{"limits": {"max_sesions": 1}}`},
		"config.json":            {JSON: `{"name": `},
		"4242":                   {Ordinary: true, Env: []string{"A13N_ENVD_EXECUTION_UID=4242", "A13N_ENVD_EXECUTION_GID=4242"}},
		shut:                     {Ordinary: true, Env: []string{"A13N_ENVD_STATE_DIR=" + shut + "/state"}},
		running.RuntimeDirectory: {Env: []string{"A13N_ENVD_RUNTIME_DIR=" + running.RuntimeDirectory}},
	} {
		launch := harness.Prepare(t, config)
		_, err := client.Start(harness.Context(t), launch.Cmd, client.Options{})
		require.ErrorIs(t, err, client.ErrDisconnected, cause)
		require.ErrorContains(t, err, "a13n-envd failed: ")
		require.ErrorContains(t, err, cause)
		require.Equal(t, 1, launch.Cmd.ProcessState.ExitCode())
	}
}

func TestTheExampleRuns(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(harness.Context(t), harness.Binary(t, "example"), harness.Binary(t, "a13n-envd"))
	cmd.Stderr = harness.NewLog(t)
	require.Contains(t, string(try(cmd.Output()).ok(t)), "loud.txt\nquiet.txt\ndownloaded loud.txt: HELLO FROM THE SANDBOX\n")
}
