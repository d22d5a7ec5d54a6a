//go:build linux

package e2e

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func cancel(t *testing.T, s *harness.Session, operationID string) eipv1.CancelStatus_Enum {
	t.Helper()
	return try(s.OperationCancel(s.Ctx, &eipv1.OperationCancelParams{TargetOperationId: operationID})).ok(t).GetStatus()
}

func receipt(s *harness.Session, operationID string) outcome[*eipv1.ReceiptGetResult] {
	return try(s.ReceiptGet(s.Ctx, &eipv1.ReceiptGetParams{OperationId: operationID}))
}

func TestARetriedCommandRunsOnce(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	params := &eipv1.ShellExecParams{Context: named("once"), Request: harness.Sh("echo hit >> tally")}
	first := try(s.ShellExec(s.Ctx, params)).ok(t)
	params.Context.TimeoutMs = 60_000 // no part of the request's identity
	requireSame(t, first, try(s.ShellExec(s.Ctx, params)).ok(t))
	require.Equal(t, "hit\n", s.Read(t, "tally"))

	// Each Session has a ledger of its own.
	try(s.Daemon.Open(t).ShellExec(s.Ctx, params)).ok(t)
	require.Equal(t, "hit\nhit\n", s.Read(t, "tally"))
}

func TestRacingRetriesRunOnce(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	inParallel(t, 8, 20, func(_, round int) error {
		_, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Context: named(strconv.Itoa(round)), Request: harness.Sh("echo hit >> tally")})
		if wire.TypeOf(err) == eipv1.ErrorType_OPERATION_IN_PROGRESS {
			return nil
		}
		return err
	})
	require.Equal(t, strings.Repeat("hit\n", 20), s.Read(t, "tally"))
}

func TestARetriedWriteGetsTheIdenticalResult(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	params := &eipv1.FileWriteTextParams{Context: named("write"), Path: s.Path("a"), Mode: eipv1.WriteMode_CREATE, Text: "one"}
	first := try(s.FileWriteText(s.Ctx, params)).ok(t)
	requireSame(t, first, try(s.FileWriteText(s.Ctx, params)).ok(t))

	params.Text = "two"
	try(s.FileWriteText(s.Ctx, params)).fails(t, eipv1.ErrorType_CONFLICT)
	try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Context: named("write"), Path: s.Path("a")})).fails(t, eipv1.ErrorType_CONFLICT)
	require.Equal(t, "one", s.Read(t, "a"))
}

func TestARetriedFailureFailsAgainUnchanged(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	params := &eipv1.FileMkdirParams{Context: named("mkdir"), Path: s.Path("p/q")}
	first := try(s.FileMkdir(s.Ctx, params)).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	require.Equal(t, eipv1.Outcome_FAILED, first.GetReceipt().GetOutcome())
	require.Equal(t, eipv1.DispatchStage_COMPLETED, first.GetDispatchStage())
	require.Equal(t, "mkdir", first.GetOperationId())

	s.Sh(t, "mkdir p")
	requireSame(t, first, try(s.FileMkdir(s.Ctx, params)).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED))
	require.NoDirExists(t, s.Path("p/q"))
}

func TestARetriedStartGetsItsFirstResultEvenAfterRelease(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	params := &eipv1.ProcessStartParams{Context: named("start"), Request: harness.Sh("echo hit >> tally")}
	first := try(s.ProcessStart(s.Ctx, params)).ok(t)
	require.Equal(t, eipv1.ReceiptStage_EXEC_CONFIRMED, first.GetReceipt().GetStage())
	s.Await(t, first.GetProcess())
	try(s.ProcessRelease(s.Ctx, &eipv1.ProcessReleaseParams{Handle: first.GetProcess().GetHandle()})).ok(t)
	requireSame(t, first, try(s.ProcessStart(s.Ctx, params)).ok(t))
	require.Equal(t, "hit\n", s.Read(t, "tally"))
}

func TestAReadLeavesItsOperationIDFree(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for i := range 200 {
		try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Context: named("stat"), Path: s.Path(strconv.Itoa(i))})).
			fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	}
	receipt(s, "stat").fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
}

func TestAReceiptNamesItsOperation(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Carrier: harness.Stdio, Version: eipv1.Version_EIP_0_2})
	got := try(s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Context: named("mkdir"), Path: s.Path("d")})).ok(t).GetReceipt()
	requireSame(t, &eipv1.Receipt{
		OperationId: "mkdir", Method: "file.mkdir",
		DeviceId: s.Descriptor().GetDeviceId(), SessionId: s.Descriptor().GetSessionId(), Generation: s.Descriptor().GetGeneration(),
		RequestDigest: digest(fmt.Appendf(nil, "0.2\x00file.mkdir\x00"+`{"context":{},"path":{"path":%q}}`, s.Path("d"))),
		Stage:         eipv1.ReceiptStage_COMPLETED, Outcome: eipv1.Outcome_SUCCEEDED, ObservedAt: got.GetObservedAt(),
	}, got)
	requireSame(t, got, receipt(s, "mkdir").ok(t).GetReceipt())
}

func TestARunningCommandIsInProgressUntilCancelled(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	params := &eipv1.ShellExecParams{Context: named("long"), Request: napping(nap, "NAP")}
	require.Equal(t, eipv1.CancelStatus_NOT_FOUND, cancel(t, s, "long"))
	running := meanwhile(func() (*eipv1.ShellExecResult, error) { return s.ShellExec(s.Ctx, params) })
	nap.Await(t, 1)

	try(s.ShellExec(s.Ctx, params)).fails(t, eipv1.ErrorType_OPERATION_IN_PROGRESS)
	try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Context: named("long"), Request: harness.Sh("true")})).fails(t, eipv1.ErrorType_CONFLICT)
	receipt(s, "long").fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)

	require.Equal(t, eipv1.CancelStatus_CANCELLATION_REQUESTED, cancel(t, s, "long"))
	result := (<-running).ok(t)
	require.Equal(t, eipv1.Phase_CANCELLED, result.GetStatus().GetPhase())
	require.Equal(t, eipv1.Outcome_CANCELLED, result.GetReceipt().GetOutcome())
	require.Zero(t, nap.Count())
	require.Equal(t, eipv1.CancelStatus_ALREADY_TERMINAL, cancel(t, s, "long"))
}

func TestACancelRightBehindAStartFindsIt(t *testing.T) {
	t.Parallel()
	r, nap := harness.OpenRaw(t, harness.Config{}), harness.NewNap()
	for range 10 {
		start := &eipv1.ProcessStartParams{Context: r.Fresh(), Request: napping(nap, "NAP")}
		start.Request.InitialStdin = noise(300_000)
		started := r.Send(start)
		cancelled := new(eipv1.OperationCancelResult)
		r.Must(&eipv1.OperationCancelParams{Context: r.Fresh(), TargetOperationId: start.GetContext().GetOperationId()}, cancelled)
		require.Equal(t, eipv1.CancelStatus_CANCELLATION_REQUESTED, cancelled.GetStatus())
		require.Equal(t, eipv1.ErrorType_CANCELLED, r.Answer(started, nil).GetData().GetErrorType())
		require.Zero(t, nap.Count())
	}
}

func TestAFullLedgerForgetsWhatWasUsedLongestAgo(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_operation_records": 8, "max_concurrent_operations": 4}})
	mkdir := func(name string) {
		try(s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Context: named(name), Path: s.Path(name)})).ok(t)
	}
	try(s.ProcessStart(s.Ctx, &eipv1.ProcessStartParams{Context: named("held"), Request: napping(harness.NewNap(), "NAP")})).ok(t)
	mkdir("old")
	for i := range 20 {
		mkdir("retried") // a second run would be a conflict
		mkdir(strconv.Itoa(i))
	}
	receipt(s, "old").fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	receipt(s, "held").ok(t)
}

func TestALedgerOfLiveCommandsStillAdmitsAKill(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_operation_records": 4, "max_concurrent_operations": 4}})
	request := napping(harness.NewNap(), "NAP")
	first := s.Spawn(t, request)
	var last outcome[*eipv1.ProcessStartResult]
	for range 4 {
		last = try(s.ProcessStart(s.Ctx, &eipv1.ProcessStartParams{Request: request}))
	}
	last.fails(t, eipv1.ErrorType_BUSY)
	try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: first.GetHandle()})).ok(t)
}

func TestTheLongestOperationBoundsEveryDeadline(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_operation_duration_ms": 2000}})
	result := try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{
		Context: &eipv1.CallContext{TimeoutMs: math.MaxUint64}, Request: napping(harness.NewNap(), "NAP"),
	})).ok(t)
	require.Equal(t, eipv1.Phase_TIMED_OUT, result.GetStatus().GetPhase())
}
