//go:build linux

package e2e

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func TestOutputIsBytesNotLines(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for script, want := range map[string]string{
		`printf '\n\nA\r\nB\rC\0\377'`:                "\n\nA\r\nB\rC\x00\xff",
		`printf '\342\202'; sleep 0.3; printf '\254'`: "€",
	} {
		require.Equal(t, want, string(s.Exec(t, harness.Sh(script)).GetOutput().GetStdout().GetPreview()))
		var streamed strings.Builder
		try(s.Run(s.Ctx, harness.Sh(script), client.Streams{Stdout: &streamed})).ok(t)
		require.Equal(t, want, streamed.String())
	}
}

func TestBinaryOutputComesBackIntactOnBothStreams(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for _, size := range []int{64 << 10, 3<<20 + 1} {
		data := noise(size)
		s.Write(t, "data", string(data))
		output := s.Exec(t, harness.Sh("cat data; cat data >&2")).GetOutput()
		for _, stream := range []*eipv1.OutputInfo{output.GetStdout(), output.GetStderr()} {
			require.True(t, stream.GetContentComplete())
			require.Equal(t, digest(data), digest(s.ReadAll(t, stream)))
		}
	}
}

func TestAWaitingReadReturnsAsBytesArrive(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	p := s.Spawn(t, withStdin(client.Argv("cat")))
	stdout := p.GetOutput().GetStdout()
	read := func(offset, waitMs uint64) (*eipv1.OutputReadResult, error) {
		return s.OutputRead(s.Ctx, &eipv1.OutputReadParams{Reference: stdout.GetReference(), StartOffset: offset, WaitMs: waitMs})
	}
	require.Empty(t, try(read(0, 10)).ok(t).GetData())
	try(read(1, 0)).fails(t, eipv1.ErrorType_INVALID_PARAMS)

	waiting := meanwhile(func() (*eipv1.OutputReadResult, error) { return read(0, math.MaxUint64) })
	try(s.ProcessWriteStdin(s.Ctx, &eipv1.ProcessWriteStdinParams{Handle: p.GetHandle(), Data: []byte("ping")})).ok(t)
	page := (<-waiting).ok(t)
	require.Equal(t, "ping", string(page.GetData()))
	require.False(t, page.GetOutput().GetContentComplete())
	require.Equal(t, "ping", string(try(read(0, 0)).ok(t).GetData()))
}

func tinyOutput() harness.Config {
	return harness.Config{Limits: harness.Limits{"max_output_preview_bytes": 4, "max_output_bytes_per_stream": 128, "max_spool_bytes": 512}}
}

func TestPreviewsAreExactlyAsLongAsConfigured(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, tinyOutput())
	// None is released: each may hold only what it printed.
	var outputs []*eipv1.OutputInfo
	for range 10 {
		outputs = append(outputs, s.Exec(t, harness.Sh("printf 0123456789")).GetOutput().GetStdout())
	}
	for _, stdout := range outputs {
		require.Equal(t, "0123", string(stdout.GetPreview()))
		require.Equal(t, "0123456789", string(s.ReadAll(t, stdout)))
	}
}

func TestOutputPastTheCeilingFailsTheCommand(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, tinyOutput())
	require.Len(t, s.Sh(t, "head -c 128 /dev/zero"), 128)

	failure := try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("head -c 256 /dev/zero")})).
		fails(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED)
	require.Nil(t, failure.GetProcess())
	require.Equal(t, eipv1.Cleanup_COMPLETE, failure.GetProcessStatus().GetCleanup())
	require.Equal(t, eipv1.TerminationReason_OUTPUT_LIMIT, failure.GetProcessStatus().GetTerminationReason())
	stdout := failure.GetOutput().GetStdout()
	require.False(t, stdout.GetContentComplete())
	require.Len(t, s.ReadAll(t, stdout), 128)
	for _, stream := range []*eipv1.OutputInfo{stdout, failure.GetOutput().GetStderr()} {
		try(s.OutputRelease(s.Ctx, &eipv1.OutputReleaseParams{Reference: stream.GetReference()})).ok(t)
	}
}

func TestAFullSpoolEvictsTheOldestOutput(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, tinyOutput())
	oldest := s.Exec(t, harness.Sh("head -c 100 /dev/zero")).GetOutput().GetStdout()
	for range 10 {
		require.Len(t, s.Sh(t, "head -c 100 /dev/zero"), 100)
	}
	try(s.OutputRead(s.Ctx, &eipv1.OutputReadParams{Reference: oldest.GetReference()})).fails(t, eipv1.ErrorType_INVALID_HANDLE)
}

func TestUnreadOutputDoesNotSwellTheDaemon(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	ceiling := s.Descriptor().GetLimits().GetMaxOutputBytesPerStream()
	flood := s.Spawn(t, client.Argv("yes"))
	require.Equal(t, "served\n", s.Sh(t, "echo served"))

	flood = s.Await(t, flood)
	require.Equal(t, eipv1.TerminationReason_OUTPUT_LIMIT, flood.GetStatus().GetTerminationReason())
	require.Equal(t, ceiling, flood.GetOutput().GetStdout().GetRetainedBytes())
	require.False(t, flood.GetOutput().GetStdout().GetContentComplete())
	for _, p := range append(procfs.Descendants(s.Cmd.Process.Pid), procfs.Process{PID: s.Cmd.Process.Pid}) {
		require.Less(t, try(procfs.Memory(p.PID, "status", "VmHWM")).ok(t), int64(ceiling/2), "the peak memory of %q", p.CommandLine)
	}

	flood = s.Spawn(t, client.Argv("yes"))
	s.Page(t, flood.GetOutput().GetStdout(), 0)
	killed := try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: flood.GetHandle()})).ok(t)
	require.Equal(t, eipv1.Cleanup_COMPLETE, killed.GetProcess().GetStatus().GetCleanup())
}
