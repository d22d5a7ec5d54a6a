//go:build linux

package interactive

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func zeros(n int) string { return fmt.Sprintf("head -c %d /dev/zero", n) }

func TestLoudCommandsThatStayStarveNoOther(t *testing.T) {
	t.Parallel()
	const streamBytes = 4 << 20
	s := open(t, harness.Config{Limits: harness.Limits{"max_output_bytes_per_stream": streamBytes, "max_spool_bytes": 4 * streamBytes}})
	for range 6 {
		came, total := make(chan struct{}), 0
		try(s.Start(s.Ctx, harness.Sh(zeros(streamBytes)+"; sleep 600"), client.Streams{Stdout: writerFunc(func(data []byte) (int, error) {
			if total += len(data); total == streamBytes {
				close(came)
			}
			return len(data), nil
		})})).ok(t)
		select {
		case <-came:
		case <-s.Ctx.Done():
			require.FailNow(t, "a loud command lost its output")
		}
	}

	// Nor does the second evict the first, which is yet to be read.
	first, second := s.Exec(t, harness.Sh(zeros(streamBytes))), s.Exec(t, harness.Sh(zeros(streamBytes)))
	require.Len(t, s.ReadAll(t, first.GetOutput().GetStdout()), streamBytes)
	require.Len(t, s.ReadAll(t, second.GetOutput().GetStdout()), streamBytes)
}

func TestASessionWhoseHostReleasesNothingNeverRunsOut(t *testing.T) {
	t.Parallel()
	const streamBytes = 200_000
	s := open(t, harness.Config{Limits: harness.Limits{
		"max_output_bytes_per_stream": streamBytes, "max_spool_bytes": 3 * streamBytes, "max_spool_objects": 8,
		"max_processes": 2, "max_process_records": 3, "max_streams": 2,
	}})
	for i := range 60 {
		request := harness.Sh(zeros(2 * streamBytes))
		if request.KeepTail = true; i%3 == 0 {
			request = onTerminal(request)
		}
		p := s.Spawn(t, request)
		end := try(s.Follow(s.Ctx, io.Discard, p.GetOutput().GetStdout().GetReference(), 0, func(uint64) {})).ok(t)
		require.EqualValues(t, 2*streamBytes, end)
		require.Equal(t, eipv1.Phase_EXITED, s.Await(t, p).GetStatus().GetPhase())
	}
}

func TestAStreamWhoseOpeningIsCancelledLeavesNothingInTheWorker(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t) // to see a worker's descriptors
	s := open(t, harness.Config{Limits: harness.Limits{"max_streams": 1}})
	worker := try(strconv.Atoi(strings.TrimSpace(s.Sh(t, "echo $PPID")))).ok(t)
	s.Sh(t, "seq 500 | xargs mkdir") // which takes a while to watch

	harness.Until(t, "an opening times out", func() bool {
		opened, err := s.WatchOpen(s.Ctx, &eipv1.WatchOpenParams{Context: &eipv1.CallContext{TimeoutMs: 1}, Path: s.Workspace})
		if err == nil {
			require.NoError(t, s.ReadStream(s.Ctx, opened.GetStream()).Close())
		}
		return wire.TypeOf(err) == eipv1.ErrorType_TIMEOUT
	})
	harness.Until(t, "the one stream is free again", func() bool {
		_, err := s.WatchOpen(s.Ctx, &eipv1.WatchOpenParams{Path: s.Workspace})
		return err == nil
	})
	harness.Until(t, "only the last watch is left", func() bool {
		watches := 0
		for _, fd := range try(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", worker))).ok(t) {
			if target, _ := os.Readlink(fd); strings.Contains(target, "inotify") {
				watches++
			}
		}
		return watches == 1
	})
}
