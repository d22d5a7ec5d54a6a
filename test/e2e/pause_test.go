//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// startNap returns once s has a process that takes a new Nap.
func startNap(t *testing.T, s *client.Session) harness.Nap {
	t.Helper()
	nap := harness.NewNap()
	_, err := s.ProcessStart(harness.Context(t), &eipv1.ProcessStartParams{Request: napping(nap, "exec NAP")})
	require.NoError(t, err)
	nap.Await(t, 1)
	return nap
}

// isHeld reports whether the one process that takes nap is stopped, by a tracer or by a signal.
func isHeld(t *testing.T, nap harness.Nap) bool {
	t.Helper()
	all := procfs.Processes()
	i := slices.IndexFunc(all, func(p procfs.Process) bool { return p.CommandLine == string(nap) })
	require.GreaterOrEqual(t, i, 0, "nothing runs %q", nap)
	return strings.HasPrefix(strings.ToUpper(procfs.Status(fmt.Sprint("/proc/", all[i].PID))["State"]), "T")
}

func setPaused(t *testing.T, s *client.Session, paused bool) {
	t.Helper()
	try(s.ProcessPause(harness.Context(t), &eipv1.ProcessPauseParams{Paused: paused})).ok(t)
}

func TestAPauseHoldsOnlyItsOwnSessionUntilItIsLiftedOrClosed(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Carrier: harness.Stdio, Extensions: true})
	own, neighbours := startNap(t, s.Session), startNap(t, s.Daemon.Open(t).Session)
	for _, paused := range []bool{false, true, true, false, true} {
		setPaused(t, s.Session, paused)
		harness.Until(t, fmt.Sprint("paused is ", paused), func() bool { return isHeld(t, own) == paused })
		require.False(t, isHeld(t, neighbours))
	}
	require.NoError(t, s.Close(harness.Context(t)))
	require.Zero(t, own.Count())
	require.Equal(t, 1, neighbours.Count())
}

func TestAPrimaryAndItsCompanionShareOnePause(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	config := harness.Config{Carrier: harness.Stdio, Extensions: true, JSON: `{"execution":{"allow_any_user":true}}`}
	ctx, d := harness.Context(t), harness.Start(t, config)
	primary := try(d.OpenSession(ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Name: "primary"}})).ok(t)
	companion := d.JoinSession(try(d.SessionAsUser(ctx, &eipv1.SessionAsUserParams{Name: "primary", User: "root"})).ok(t).GetSession())
	try(companion.EnvironmentReadiness(ctx, new(eipv1.EnvironmentReadinessParams))).ok(t)
	first, second := startNap(t, primary), startNap(t, companion)
	for _, step := range []struct {
		by     *client.Session
		paused bool
	}{{companion, true}, {primary, false}, {primary, true}} {
		setPaused(t, step.by, step.paused)
		harness.Until(t, fmt.Sprint("paused is ", step.paused, " for both"), func() bool {
			return isHeld(t, first) == step.paused && isHeld(t, second) == step.paused
		})
	}
	require.NoError(t, primary.Close(harness.Context(t)))
	require.Zero(t, first.Count()+second.Count())
}
