//go:build linux

package limits

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

func TestASessionsLimitsStopTheCulpritAlone(t *testing.T) {
	inEachSetting(t, func(t *testing.T, setting setting) {
		s, _ := setting.open(t, `"process_count":20,"memory_bytes":50000000`)
		bystander := sh("exec cat")
		bystander.KeepStdinOpen = true
		process := s.Spawn(t, bystander)
		for range 2 {
			requireStopped(t, s, sh(storm), eipv1.Limit_PROCESS_COUNT)
			requireStopped(t, s, sh(hog, memory(1<<30)), eipv1.Limit_MEMORY)
			require.Equal(t, "next\n", s.Stdout(t, sh("echo next | cat")))
		}
		_, err := s.ProcessCloseStdin(s.Ctx, &eipv1.ProcessCloseStdinParams{Handle: process.GetHandle()})
		require.NoError(t, err)
		require.Equal(t, eipv1.Phase_EXITED, s.Await(t, process).GetStatus().GetPhase())
	})
}

func TestAFullSessionStartsNoCommand(t *testing.T) {
	s, _ := asRoot.open(t, `"process_count":2`)
	first := s.Spawn(t, sh("exec sleep 600"))
	s.Spawn(t, sh("exec sleep 600"))
	requireRefused(t, s, sh("true"), eipv1.ErrorType_BUSY, "process_count is 2")
	require.Equal(t, "own\n", s.Daemon.Open(t).Sh(t, "echo own"), "each Session has its own")
	_, err := s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: first.GetHandle()})
	require.NoError(t, err)
	require.Equal(t, "room\n", s.Sh(t, "echo room"))
}

func TestACompanionCountsAgainstItsPrimarysLimits(t *testing.T) {
	config := harness.Config{JSON: `{"execution":{"allow_any_user":true},"confinement":{"limits":{"process_count":1}}}`}
	ctx, d := harness.Context(t), harness.Start(t, penned(t, pen.New(t), config))
	primary, err := d.OpenSession(ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Name: "primary"}})
	require.NoError(t, err)
	found, err := d.SessionAsUser(ctx, &eipv1.SessionAsUserParams{Name: "primary", User: "root"})
	require.NoError(t, err)
	companion := d.JoinSession(found.GetSession())
	_, err = companion.EnvironmentReadiness(ctx, new(eipv1.EnvironmentReadinessParams))
	require.NoError(t, err)

	_, err = companion.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: sh("exec sleep 600")})
	require.NoError(t, err)
	_, err = primary.ShellExec(ctx, &eipv1.ShellExecParams{Request: sh("true")})
	require.ErrorContains(t, err, "process_count is 1")
	require.NoError(t, companion.Close(ctx))
	_, err = primary.ShellExec(ctx, &eipv1.ShellExecParams{Request: sh("true")})
	require.NoError(t, err)
}

func TestASessionsCPUTimeIsSpentOnce(t *testing.T) {
	s, _ := asRoot.open(t, `"cpu_time_ms":1000`)
	idle := s.Spawn(t, sh("exec sleep 600"))
	requireStopped(t, s, sh(spin), eipv1.Limit_CPU_TIME)
	require.Equal(t, eipv1.Limit_CPU_TIME, s.Await(t, idle).GetStatus().GetLimit())
	requireRefused(t, s, sh("true"), eipv1.ErrorType_COMMAND_START_FAILED, "cpu_time_ms")
	require.Equal(t, "fresh\n", s.Daemon.Open(t).Sh(t, "echo fresh"))
}

func TestASessionsCPURateThrottles(t *testing.T) {
	s, p := asRoot.open(t, `"cpu_millicores":50`)
	s.Spawn(t, sh(spin))
	harness.Until(t, "the kernel throttles the Session", func() bool {
		for _, directory := range p.Holds("a13n-envd-*") {
			stat, _ := os.ReadFile(directory + "/cpu.stat")
			if _, count, found := strings.Cut(string(stat), "nr_throttled "); found && count[0] != '0' {
				return true
			}
		}
		return false
	})
}

// detached leaves a nap running that has left the command's group.
func detached(nap harness.Nap) string {
	return "mkfifo left; setsid sh -c 'echo >left; exec " + string(nap) + "' >/dev/null 2>&1 & read -r _ <left; rm left"
}

func TestASessionsWallTimeEndsAllThatRuns(t *testing.T) {
	s := harness.Open(t, harness.Config{Extensions: true, JSON: `{"confinement":{"limits":{"wall_time_ms":1500}}}`})
	nap := harness.NewNap()
	// Orphaned at once, it belongs to no command.
	requireStopped(t, s, sh("(setsid "+string(nap)+" >/dev/null 2>&1 &); sleep 600"), eipv1.Limit_WALL_TIME)
	nap.Await(t, 0)
	requireRefused(t, s, sh("true"), eipv1.ErrorType_COMMAND_START_FAILED, "wall_time_ms")
}

func TestASessionsOutputIsCountedOverAllItsCommands(t *testing.T) {
	s := harness.Open(t, harness.Config{Extensions: true, JSON: `{"confinement":{"limits":{"output_bytes":1000}}}`})
	s.Sh(t, "head -c 300 /dev/zero; head -c 300 /dev/zero >&2")
	tail := sh(flood)
	tail.KeepTail = true
	require.EqualValues(t, 400, requireStopped(t, s, tail, eipv1.Limit_OUTPUT).GetOutput().GetStdout().GetRetainedBytes())
	require.Empty(t, s.Sh(t, "true"))
	requireRefused(t, s, sh("echo"), eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "output_bytes")
}

func TestDetachedProcessesOutliveOnlyACommandWithoutLimitsOfItsOwn(t *testing.T) {
	s, p := asRoot.open(t, `"process_count":50`)
	doomed, spared := harness.NewNap(), harness.NewNap()
	s.Sh(t, detached(spared))
	s.Stdout(t, sh(detached(doomed), roomy...))
	require.Zero(t, doomed.Count())
	spared.Await(t, 1)

	require.NoError(t, s.Close(s.Ctx))
	require.Zero(t, spared.Count())
	require.Empty(t, p.Holds("a13n-envd-*"))
}
