//go:build linux

package history

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// A session has shorthands that fail the test on any error.
type session struct {
	*client.Session
	t   *testing.T
	ctx context.Context
}

func (s session) sh(script string) string {
	s.t.Helper()
	result, err := s.ShellExec(s.ctx, &eipv1.ShellExecParams{Request: client.Argv("/bin/sh", "-ec", script)})
	require.NoError(s.t, err)
	require.Zero(s.t, result.GetStatus().GetExitCode(), "%s", result.GetOutput().GetStderr().GetPreview())
	return string(result.GetOutput().GetStdout().GetPreview())
}

// spawn returns once the script has made the file ready.
func (s session) spawn(ready, script string) {
	s.t.Helper()
	_, err := s.ProcessStart(s.ctx, &eipv1.ProcessStartParams{Request: client.Argv("/bin/sh", "-ec", script)})
	require.NoError(s.t, err)
	s.sh("until [ -e " + ready + " ]; do sleep 0.01; done")
}

func (s session) start(params *eipv1.HistoryStartParams) {
	s.t.Helper()
	_, err := s.HistoryStart(s.ctx, params)
	require.NoError(s.t, err)
}

func (s session) record() uint64 {
	s.t.Helper()
	result, err := s.HistoryRecord(s.ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND})
	require.NoError(s.t, err)
	return result.GetCurrent().GetNumber()
}

// changedSince returns the paths, with a space between each two.
func (s session) changedSince(step uint64) string {
	s.t.Helper()
	changes, _, err := s.Changes(s.ctx, &eipv1.HistoryChangesParams{From: step})
	require.NoError(s.t, err)
	var paths []string
	for _, c := range changes {
		paths = append(paths, string(c.GetPath()))
	}
	return strings.Join(paths, " ")
}

func (s session) moveTo(step uint64, kill bool) *eipv1.HistoryMoveResult {
	s.t.Helper()
	result, err := s.HistoryMove(s.ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: step, Kill: kill})
	require.NoError(s.t, err)
	return result
}
