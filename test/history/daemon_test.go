//go:build linux

package history

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// keeping returns the configuration of a daemon that has a history, and its workspace.
func keeping(t *testing.T) (harness.Config, string) {
	workspace := harness.Directory(t)
	return harness.Config{Carrier: harness.GRPC, Socket: true, Extensions: true, Env: []string{
		"A13N_ENVD_HISTORY_DIR=" + filepath.Join(harness.Directory(t), "steps"),
		"A13N_ENVD_HISTORY_WORKSPACE=" + workspace, "A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + workspace,
	}}, workspace
}

func open(t *testing.T, config harness.Config) session {
	s := harness.Open(t, config)
	return session{s.Session, t, s.Ctx}
}

func TestAHostListsAndReadsInPages(t *testing.T) {
	t.Parallel()
	config, workspace := keeping(t)
	config.Limits = harness.Limits{"max_response_bytes": 128 << 10}
	s := open(t, config)
	_, _, err := s.Steps(s.ctx, 0)
	require.True(t, client.IsNoHistory(err), "%v", err)
	_, err = s.HistoryStart(s.ctx, &eipv1.HistoryStartParams{Workspace: "/etc"})
	require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err))

	s.start(&eipv1.HistoryStartParams{Workspace: workspace})
	const files, steps = 600, 12
	s.sh(fmt.Sprintf("for n in $(seq %d); do printf $n >$n; done; : >empty; head -c 3000000 /dev/urandom >large", files))
	for i := range steps {
		_, err := s.HistoryRecord(s.ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_MERGE, Base: fmt.Sprint(i), Label: strings.Repeat("x", 4000)})
		require.NoError(t, err)
	}
	listed, current, err := s.Steps(s.ctx, 0)
	require.NoError(t, err)
	require.Len(t, listed, steps+1)
	require.EqualValues(t, steps, current)

	changes, _, err := s.Changes(s.ctx, &eipv1.HistoryChangesParams{})
	require.NoError(t, err)
	require.Len(t, changes, files+2)
	var entries []*eipv1.Entry
	for _, c := range changes {
		entries = append(entries, c.GetAfter())
	}
	read := 0
	require.NoError(t, s.ReadContents(s.ctx, entries, func(i int, content io.Reader) error {
		want, _ := os.ReadFile(string(changes[i].GetPath()))
		got, err := io.ReadAll(content)
		require.Equal(t, want, got)
		read++
		return err
	}))
	require.Equal(t, len(entries), read)
	entries[0].Size++
	require.Equal(t, eipv1.ErrorType_INTEGRITY_MISMATCH, wire.TypeOf(s.ReadContents(s.ctx, entries, func(int, io.Reader) error { return nil })))
}

// As root in a container is.
func TestADaemonThatCannotTraceStillFreezesAndFindsWriters(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	config, workspace := keeping(t)
	config.Launcher = []string{"setpriv", "--bounding-set=-sys_ptrace"}
	s, notes := open(t, config), harness.Directory(t)
	s.start(&eipv1.HistoryStartParams{Workspace: workspace})
	s.spawn(notes+"/ready", "exec 3>log; touch "+notes+"/ready; exec sleep 600")
	// With job control, bash would end its wait for a job that it found stopped.
	s.spawn(notes+"/job", "cd "+notes+`; exec bash -mc '(touch job; until [ -e stop ]; do sleep 0.01; done) & wait $!; echo $? >next; mv next status'`)
	for range 5 {
		require.NotEmpty(t, s.moveTo(0, false).GetWriters())
	}
	require.True(t, s.moveTo(0, true).GetMoved())
	require.NoFileExists(t, workspace+"/log")
	require.Equal(t, "0\n", s.sh("cd "+notes+"; touch stop; until [ -e status ]; do sleep 0.01; done; cat status"))
}

func TestAKillAtAnyPointLosesNoRecordedStep(t *testing.T) {
	t.Parallel()
	const files = 60
	config, workspace := keeping(t)
	// Each version has other contents in every file. The budget has older steps merged all the time.
	write := func(version int) {
		for i := range files {
			require.NoError(t, os.WriteFile(fmt.Sprint(workspace, "/", i), []byte(strings.Repeat(fmt.Sprintln(i, version), 500)), 0o644))
		}
	}
	versionOnDisk := func() (version int) {
		entries, err := os.ReadDir(workspace)
		require.NoError(t, err)
		require.Len(t, entries, files)
		for i := range files {
			text, err := os.ReadFile(fmt.Sprint(workspace, "/", i))
			require.NoError(t, err)
			if i == 0 {
				_, err = fmt.Sscanf(string(text), "0 %d", &version)
				require.NoError(t, err)
			}
			require.Equal(t, strings.Repeat(fmt.Sprintln(i, version), 500), string(text))
		}
		return version
	}
	write(0)
	// pinned has the version of each step that was reported as recorded and pinned.
	pinned, version := map[uint64]int{0: 0}, 0
	for round := range 10 {
		server := harness.Serve(t, config)
		opened := server.Connect(t, client.Options{Extensions: true}).Open(t)
		s := session{opened.Session, t, opened.Ctx}
		if round == 0 {
			s.start(&eipv1.HistoryStartParams{Workspace: workspace, BudgetBytes: 1 << 20})
		}
		versionOnDisk() // which is whole, even if a move was killed
		for step, want := range pinned {
			s.moveTo(step, false)
			require.Equal(t, want, versionOnDisk(), "step %d", step)
		}

		killed := make(chan struct{})
		time.AfterFunc(rand.N(150*time.Millisecond), func() {
			defer close(killed)
			server.Kill(syscall.SIGKILL)
		})
		for err := error(nil); err == nil; {
			version++
			write(version)
			var recorded *eipv1.HistoryRecordResult
			if recorded, err = s.HistoryRecord(s.ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND}); err != nil {
				break
			}
			if version%4 == 0 {
				if _, err = s.HistoryRecord(s.ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_CHECKPOINT, Pin: fmt.Sprint(version)}); err != nil {
					break
				}
				pinned[recorded.GetCurrent().GetNumber()] = version
			}
			_, err = s.HistoryMove(s.ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_UNDO})
		}
		<-killed
	}
}
