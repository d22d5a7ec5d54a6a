//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestManySessionsWorkAtOnceUnderDefaultLimits(t *testing.T) {
	t.Parallel()
	count := 140
	if os.Getenv("SANDBOX_TEST_LARGE") != "" {
		count = 1000
	}
	// For a thousand this is 4096, the kernel's own hard limit.
	descriptors := fmt.Sprintf(`ulimit -n %d && exec "$@"`, 4*count+96)
	d, nap := harness.Start(t, harness.Config{Launcher: []string{"sh", "-c", descriptors, "sh"}}), harness.NewNap()
	var sessions []*harness.Session
	for range count {
		s := d.Open(t)
		s.Spawn(t, napping(nap, "exec NAP"))
		sessions = append(sessions, s)
	}
	nap.Await(t, count)
	for _, s := range sessions {
		s.Ctx = harness.Context(t) // opening the others may have used up its own
		require.Equal(t, "here\n", s.Sh(t, "echo here"))
	}
	require.NoError(t, d.Close())
	require.Zero(t, nap.Count())
}

func TestOneSessionRunsAllTheCommandsItAdvertises(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	request := napping(harness.NewNap(), "exec NAP")
	var last *eipv1.ProcessInfo
	for range s.Descriptor().GetLimits().GetMaxProcesses() {
		last = s.Spawn(t, request)
	}
	failure := try(s.ProcessStart(s.Ctx, &eipv1.ProcessStartParams{Request: request})).fails(t, eipv1.ErrorType_BUSY)
	require.Equal(t, eipv1.RetryHint_AFTER_CAPACITY, failure.GetRetryHint())
	try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: last.GetHandle()})).ok(t)
	s.Spawn(t, request)
}

func TestSessionsShareTheDevicesProcesses(t *testing.T) {
	t.Parallel()
	first := harness.Open(t, harness.Config{Limits: harness.Limits{"max_processes": 2, "max_device_processes": 2}})
	second, request := first.Daemon.Open(t), napping(harness.NewNap(), "NAP")
	first.Spawn(t, request)
	second.Spawn(t, request)
	try(second.ProcessStart(second.Ctx, &eipv1.ProcessStartParams{Request: request})).fails(t, eipv1.ErrorType_BUSY)
	require.NoError(t, first.Close(first.Ctx))
	second.Spawn(t, request)
}

func TestClosingASessionMakesRoomForAnother(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_sessions": 1}})
	try(s.Daemon.OpenSession(s.Ctx, client.SessionOptions{})).fails(t, eipv1.ErrorType_BUSY)
	require.NoError(t, s.Close(s.Ctx))
	s.Daemon.Open(t)
}

func TestAFullSessionCanStillBeDrained(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{Limits: harness.Limits{"max_concurrent_operations": 1}}), harness.NewNap()
	running := meanwhile(func() (*eipv1.ShellExecResult, error) {
		return s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Context: named("long"), Request: napping(nap, "NAP")})
	})
	nap.Await(t, 1)
	try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: "/"})).fails(t, eipv1.ErrorType_BUSY)
	s.Daemon.Open(t).Sh(t, "true")

	try(s.SessionKeepalive(s.Ctx, &eipv1.SessionKeepaliveParams{})).ok(t)
	require.Equal(t, eipv1.CancelStatus_CANCELLATION_REQUESTED, cancel(t, s, "long"))
	(<-running).ok(t)
	// The slot is free by the time its answer arrives.
	for range 200 {
		try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: "/"})).ok(t)
	}
}

func TestSessionsShareTheBytesOfRequestsInFlight(t *testing.T) {
	t.Parallel()
	const requestBytes, fitting = 64 << 10, 68 // of 60 KiB each, in 64 times the limit
	first, nap := harness.Open(t, harness.Config{Limits: harness.Limits{"max_request_bytes": requestBytes}}), harness.NewNap()
	second, padding := first.Daemon.Open(t), strings.Repeat("#", 60<<10)
	var running sync.WaitGroup
	for range fitting {
		running.Go(func() {
			_, _ = first.ShellExec(first.Ctx, &eipv1.ShellExecParams{Request: napping(nap, "exec NAP "+padding)})
		})
	}
	nap.Await(t, fitting)
	large := &eipv1.FileWriteTextParams{Path: second.Path("large"), Mode: eipv1.WriteMode_CREATE, Text: padding}
	failure := try(second.FileWriteText(second.Ctx, large)).fails(t, eipv1.ErrorType_BUSY)
	require.Equal(t, eipv1.RetryHint_AFTER_CAPACITY, failure.GetRetryHint())
	second.Sh(t, "true")

	require.NoError(t, first.Close(first.Ctx))
	running.Wait()
	try(second.FileWriteText(second.Ctx, large)).ok(t)
}

func TestTransfersHaveSlots(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_concurrent_file_transfers": 1}})
	source := &eipv1.FileOpenReaderParams{Path: s.Write(t, "a", "text")}
	writer := try(s.FileOpenWriter(s.Ctx, &eipv1.FileOpenWriterParams{Path: s.Path("b"), Mode: eipv1.WriteMode_CREATE})).ok(t).GetWriter()
	try(s.FileOpenReader(s.Ctx, source)).fails(t, eipv1.ErrorType_BUSY)
	try(s.FileAbortWriter(s.Ctx, &eipv1.FileAbortWriterParams{Writer: writer})).ok(t)
	for range 20 {
		try(s.Download(s.Ctx, io.Discard, source)).ok(t)
	}
}

func TestFilesHaveACeiling(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_file_bytes": 4}})
	file := s.Write(t, "a", "old")
	try(s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: file, Mode: eipv1.WriteMode_APPEND, Text: "er"})).
		fails(t, eipv1.ErrorType_QUOTA_EXCEEDED)
	try(s.Upload(s.Ctx, strings.NewReader("newer"), &eipv1.FileOpenWriterParams{Path: file, Mode: eipv1.WriteMode_REPLACE})).
		fails(t, eipv1.ErrorType_QUOTA_EXCEEDED)
	require.Equal(t, "old", s.Read(t, "a"))
	require.Equal(t, []string{"a"}, s.Names(t))
}

func TestAnAnswerTooLargeToSendIsAnError(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Carrier: harness.Stdio, Limits: harness.Limits{"max_response_bytes": 8192, "max_output_preview_bytes": 16}})
	// Each control character takes six bytes of JSON, and the answer repeats the path.
	deep := s.Path(strings.Repeat(strings.Repeat("\x01", 200)+"/", 10))
	require.NoError(t, os.MkdirAll(deep, 0o755))
	try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: deep})).fails(t, eipv1.ErrorType_INTERNAL_ERROR)
	try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: "/"})).ok(t)
}
