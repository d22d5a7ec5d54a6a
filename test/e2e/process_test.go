//go:build linux

package e2e

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func TestATimeoutEndsEveryDescendant(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	const script = "(trap '' TERM; NAP) & NAP | cat"
	limited := napping(nap, script)
	limited.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(1000))}
	for _, params := range []*eipv1.ShellExecParams{
		{Request: limited},
		{Request: napping(nap, script), Context: &eipv1.CallContext{TimeoutMs: 2000}},
	} {
		result := try(s.ShellExec(s.Ctx, params)).ok(t)
		require.Equal(t, eipv1.Phase_TIMED_OUT, result.GetStatus().GetPhase())
		require.Equal(t, eipv1.Cleanup_COMPLETE, result.GetStatus().GetCleanup())
		require.Equal(t, eipv1.Outcome_TIMED_OUT, result.GetReceipt().GetOutcome())
		require.Zero(t, nap.Count())
	}
}

func TestWallTimeBindsABackgroundProcess(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	request := napping(harness.NewNap(), "NAP")
	request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(50))}
	require.Equal(t, eipv1.TerminationReason_TIMEOUT, s.Await(t, s.Spawn(t, request)).GetStatus().GetTerminationReason())
}

func TestABackgroundChildEndsWithItsShell(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	require.Equal(t, "up\n", s.Stdout(t, napping(nap, "NAP & echo up")))
	require.Zero(t, nap.Count())
}

func TestAStrayChildHoldingAPipeCostsNoExitCode(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	result := s.Exec(t, napping(nap, "mkfifo left; setsid sh -c 'echo > left; exec NAP' & read x < left; echo up; exit 3"))
	require.EqualValues(t, 3, result.GetStatus().GetExitCode())
	stdout := result.GetOutput().GetStdout()
	require.Equal(t, "up\n", string(stdout.GetPreview()))
	require.True(t, stdout.GetProducerComplete())
	require.False(t, stdout.GetContentComplete())

	nap.Await(t, 1)
	require.NoError(t, s.Close(s.Ctx))
	require.Zero(t, nap.Count())
}

func TestOrphansStealNoExitCodeFromPID1(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	// A container's init has a /proc of its own, too.
	probe := exec.Command("unshare", "--pid", "--fork", "--mount-proc", "true")
	if output, err := probe.CombinedOutput(); err != nil {
		harness.Lacks(t, fmt.Sprintf("a PID namespace (%v: %s)", err, output))
	}
	s := harness.Open(t, harness.Config{Launcher: probe.Args[:len(probe.Args)-1]})
	require.Equal(t, "a13n-envd\n", s.Sh(t, "cat /proc/1/comm"))
	idle := len(procfs.Descendants(s.Cmd.Process.Pid))
	inParallel(t, 20, 15, func(int, int) error {
		result, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("(sleep 0.05 &); exit 23")})
		assert.EqualValues(t, 23, result.GetStatus().GetExitCode())
		return err
	})
	harness.Until(t, "no orphan or zombie is left", func() bool { return len(procfs.Descendants(s.Cmd.Process.Pid)) <= idle })
}

func TestInputThatNobodyAskedForEndsAtOnce(t *testing.T) {
	t.Parallel()
	require.Equal(t, "0\nrc=1\n", harness.Open(t, harness.Config{}).Sh(t, "wc -l; read x; echo rc=$?"))
}

func TestInitialStdinNeedNotBeRead(t *testing.T) {
	t.Parallel()
	s, input := harness.Open(t, harness.Config{}), noise(300_000)
	for program, want := range map[string]string{"cat": string(input), "true": ""} {
		request := client.Argv(program)
		request.InitialStdin = input
		require.True(t, want == s.Stdout(t, request), program)
	}
}

func TestStdinIsWrittenUntilItIsClosed(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	request := withStdin(client.Argv("cat"))
	request.InitialStdin, request.Limits = []byte("a"), &eipv1.CommandLimits{StdinBytes: new(uint64(3))}
	p := s.Spawn(t, request)
	require.True(t, p.GetStdinOpen())
	write := func(data string) outcome[*eipv1.ProcessWriteStdinResult] {
		return try(s.ProcessWriteStdin(s.Ctx, &eipv1.ProcessWriteStdinParams{Handle: p.GetHandle(), Data: []byte(data)}))
	}
	write("long").fails(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED)
	require.EqualValues(t, 1, write("b").ok(t).GetAcceptedBytes())
	for range 2 {
		require.False(t, try(s.ProcessCloseStdin(s.Ctx, &eipv1.ProcessCloseStdinParams{Handle: p.GetHandle()})).ok(t).GetStdinOpen())
	}
	write("c").fails(t, eipv1.ErrorType_CONFLICT)
	require.Equal(t, "ab", string(s.ReadAll(t, p.GetOutput().GetStdout())))
}

func TestAWriteToAChildThatClosesStdinIsShort(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	p := s.Spawn(t, withStdin(napping(harness.NewNap(), "dd bs=1 count=1; exec NAP <&-")))
	written := try(s.ProcessWriteStdin(s.Ctx, &eipv1.ProcessWriteStdinParams{Handle: p.GetHandle(), Data: noise(300_000)})).ok(t)
	require.Positive(t, written.GetAcceptedBytes())
	require.Less(t, written.GetAcceptedBytes(), uint64(300_000))
	require.False(t, written.GetStdinOpen())
}

func TestAWriteThatNobodyReadsHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	p := s.Spawn(t, withStdin(napping(harness.NewNap(), "NAP")))
	failure := try(s.ProcessWriteStdin(s.Ctx, &eipv1.ProcessWriteStdinParams{Handle: p.GetHandle(), Data: noise(2 << 20)})).
		fails(t, eipv1.ErrorType_UNKNOWN_OUTCOME)
	require.Equal(t, eipv1.RetryHint_RECONCILE_FIRST, failure.GetRetryHint())
	require.Equal(t, eipv1.Outcome_UNKNOWN, failure.GetReceipt().GetOutcome())
}

func TestSignalsReachTheWholeGroup(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	for _, signal := range []eipv1.Signal_Enum{eipv1.Signal_INTERRUPT, eipv1.Signal_TERMINATE} {
		nap := harness.NewNap()
		p := s.Spawn(t, napping(nap, "NAP | NAP"))
		nap.Await(t, 2)
		params := &eipv1.ProcessSignalParams{Handle: p.GetHandle(), Signal: signal}
		sent := try(s.ProcessSignal(s.Ctx, params)).ok(t)
		require.True(t, sent.GetAccepted())
		require.Equal(t, eipv1.ReceiptStage_DISPATCHED, sent.GetReceipt().GetStage())

		status := s.Await(t, p).GetStatus()
		require.Equal(t, signal, status.GetSignal())
		require.Equal(t, eipv1.Cleanup_COMPLETE, status.GetCleanup())
		require.Zero(t, nap.Count())
		require.False(t, try(s.ProcessSignal(s.Ctx, params)).ok(t).GetAccepted())
	}
}

func TestKillAnswersOnceAllIsGone(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	p := s.Spawn(t, napping(nap, "trap '' TERM INT; NAP & NAP"))
	nap.Await(t, 2)
	for range 2 {
		status := try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: p.GetHandle()})).ok(t).GetProcess().GetStatus()
		require.Equal(t, eipv1.Phase_SIGNALED, status.GetPhase())
		require.Equal(t, eipv1.Signal_KILL, status.GetSignal())
		require.Equal(t, eipv1.Cleanup_COMPLETE, status.GetCleanup())
		require.Zero(t, nap.Count())
	}
}

func TestAWaitThatTimesOutLeavesTheProcess(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	handle := s.Spawn(t, napping(harness.NewNap(), "NAP")).GetHandle()
	try(s.ProcessWait(s.Ctx, &eipv1.ProcessWaitParams{
		Context: &eipv1.CallContext{TimeoutMs: 20}, Handle: handle, Condition: eipv1.WaitCondition_INITIAL_TERMINAL,
	})).fails(t, eipv1.ErrorType_TIMEOUT)
	inspected := try(s.ProcessInspect(s.Ctx, &eipv1.ProcessInspectParams{Handle: handle})).ok(t)
	require.Equal(t, eipv1.Phase_RUNNING, inspected.GetProcess().GetStatus().GetPhase())
}

func TestAProcessIsReleasedBeforeItsOutput(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	p := s.Spawn(t, withStdin(harness.Sh("echo kept; cat")))
	process := &eipv1.ProcessReleaseParams{Handle: p.GetHandle()}
	output := &eipv1.OutputReleaseParams{Reference: p.GetOutput().GetStdout().GetReference()}
	try(s.ProcessRelease(s.Ctx, process)).fails(t, eipv1.ErrorType_CONFLICT)
	try(s.ProcessCloseStdin(s.Ctx, &eipv1.ProcessCloseStdinParams{Handle: p.GetHandle()})).ok(t)
	s.Await(t, p)
	try(s.OutputRelease(s.Ctx, output)).fails(t, eipv1.ErrorType_CONFLICT)

	try(s.ProcessRelease(s.Ctx, process)).ok(t)
	try(s.ProcessInspect(s.Ctx, &eipv1.ProcessInspectParams{Handle: p.GetHandle()})).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	require.Equal(t, "kept\n", string(s.ReadAll(t, p.GetOutput().GetStdout())))
	try(s.OutputRelease(s.Ctx, output)).ok(t)
	try(s.OutputRead(s.Ctx, &eipv1.OutputReadParams{Reference: output.GetReference()})).fails(t, eipv1.ErrorType_INVALID_HANDLE)
}

func TestPortsAreSeenToOpenAndClose(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	// Bound throughout, so that nobody else can take the port while it is not listening.
	socket := try(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)).ok(t)
	defer unix.Close(socket)
	require.NoError(t, unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, _ := try(unix.Getsockname(socket)).ok(t).(*unix.SockaddrInet4)
	target := &eipv1.PortTarget{Address: eipv1.PortAddress_LOOPBACK, Port: uint32(address.Port)}
	wait := func(status eipv1.PortStatus_Enum, timeout time.Duration) (*eipv1.PortWaitResult, error) {
		call := &eipv1.CallContext{OperationId: "wait", TimeoutMs: uint64(timeout.Milliseconds())}
		return s.PortWait(s.Ctx, &eipv1.PortWaitParams{Context: call, Target: target, DesiredStatus: status})
	}
	waitForListener := func() (*eipv1.PortWaitResult, error) { return wait(eipv1.PortStatus_LISTENING, harness.Patience) }

	try(wait(eipv1.PortStatus_LISTENING, 0)).fails(t, eipv1.ErrorType_INVALID_PARAMS)
	try(wait(eipv1.PortStatus_LISTENING, 20*time.Millisecond)).fails(t, eipv1.ErrorType_TIMEOUT)
	waiting := meanwhile(waitForListener)
	harness.Until(t, "the wait is cancelled", func() bool { return cancel(t, s, "wait") == eipv1.CancelStatus_CANCELLATION_REQUESTED })
	(<-waiting).fails(t, eipv1.ErrorType_CANCELLED)

	waiting = meanwhile(waitForListener)
	require.NoError(t, unix.Listen(socket, 16))
	(<-waiting).ok(t)
	var observation *eipv1.PortObservation
	harness.Until(t, "a probe is not cut short", func() bool {
		observation = try(s.PortInspect(s.Ctx, &eipv1.PortInspectParams{Target: target})).ok(t).GetObservation()
		return observation.GetStatus() != eipv1.PortStatus_UNKNOWN
	})
	require.Equal(t, eipv1.PortStatus_LISTENING, observation.GetStatus())
	requireSame(t, target, observation.GetTarget())

	require.NoError(t, unix.Shutdown(socket, unix.SHUT_RDWR))
	require.Equal(t, eipv1.PortStatus_NOT_LISTENING, try(wait(eipv1.PortStatus_NOT_LISTENING, harness.Patience)).ok(t).GetObservation().GetStatus())
}
