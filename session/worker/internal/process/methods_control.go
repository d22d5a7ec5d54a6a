package process

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Inspect serves process.inspect.
func (s *Service) Inspect(_ context.Context, params *eipv1.ProcessInspectParams) (*eipv1.ProcessInspectResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	return &eipv1.ProcessInspectResult{Process: s.describe(c)}, nil
}

// Wait serves process.wait.
// Both conditions that a Host can wait for come true together: a phase is published only after cleanup, when it can no longer change.
func (s *Service) Wait(ctx context.Context, params *eipv1.ProcessWaitParams) (*eipv1.ProcessWaitResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		return &eipv1.ProcessWaitResult{Process: s.describe(c)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// WriteStdin serves process.write_stdin.
func (s *Service) WriteStdin(ctx context.Context, params *eipv1.ProcessWriteStdinParams) (*eipv1.ProcessWriteStdinResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	if err := c.stdin.takeTurn(ctx, patienceOf(params.GetContext())); err != nil {
		return nil, err
	}
	defer c.stdin.endTurn()
	if err := c.stdin.checkRoom(params.GetData()); err != nil {
		return nil, err
	}

	n, err := c.stdin.write(ctx, params.GetData(), patienceOf(params.GetContext()))
	switch {
	case err != nil && (n > 0 || errors.Is(err, errStalled)):
		return nil, wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "the process took %d of %d bytes: %v", n, len(params.GetData()), err)
	case err != nil:
		return nil, err
	case params.GetCloseAfterWrite():
		c.stdin.end(ctx)
	}
	return &eipv1.ProcessWriteStdinResult{AcceptedBytes: uint64(n), StdinOpen: c.stdin.open.Load()}, nil
}

// patienceOf is zero for a call whose own timeout says how long to wait.
func patienceOf(call *eipv1.CallContext) time.Duration {
	if call.GetTimeoutMs() != 0 {
		return 0
	}
	return stdinPatience
}

// CloseStdin serves process.close_stdin.
func (s *Service) CloseStdin(ctx context.Context, params *eipv1.ProcessCloseStdinParams) (*eipv1.ProcessCloseStdinResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	if err := c.stdin.takeTurn(ctx, patienceOf(params.GetContext())); err != nil {
		return nil, err
	}
	defer c.stdin.endTurn()
	c.stdin.end(ctx)
	return new(eipv1.ProcessCloseStdinResult), nil
}

// Signal serves process.signal.
func (s *Service) Signal(_ context.Context, params *eipv1.ProcessSignalParams) (*eipv1.ProcessSignalResult, error) {
	var signal unix.Signal
	switch params.GetSignal() {
	case eipv1.Signal_INTERRUPT:
		signal = unix.SIGINT
	case eipv1.Signal_TERMINATE:
		signal = unix.SIGTERM
	default:
		return nil, invalid("signal must be interrupt or terminate; process.kill kills")
	}
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	alive := !c.ending.Load() // after the first process, its filters may still run
	if alive {
		if signal == unix.SIGTERM {
			c.keepBackground.Store(false) // or a child that ignores SIGTERM would outlive the leader
		}
		if err := s.signaller.signalGroup(c.pid, signal); err != nil {
			return nil, wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "the signal did not reach the whole group: %v", err)
		}
	}
	return &eipv1.ProcessSignalResult{Accepted: alive, Process: s.describe(c), Receipt: &eipv1.Receipt{Stage: eipv1.ReceiptStage_DISPATCHED}}, nil
}

// Kill serves process.kill.
func (s *Service) Kill(ctx context.Context, params *eipv1.ProcessKillParams) (*eipv1.ProcessKillResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	c.stop(eipv1.TerminationReason_SIGNAL)
	select {
	case <-c.done:
	case <-ctx.Done():
		return nil, s.failureAbout(c, eipv1.ErrorType_UNKNOWN_OUTCOME, "the kill goes on, but the call has ended")
	}
	if c.status().GetCleanup() != eipv1.Cleanup_COMPLETE {
		return nil, s.failureAbout(c, eipv1.ErrorType_CLEANUP_FAILED, "some of the command's processes would not die")
	}
	return &eipv1.ProcessKillResult{Process: s.describe(c)}, nil
}

// Release serves process.release.
func (s *Service) Release(_ context.Context, params *eipv1.ProcessReleaseParams) (*eipv1.ProcessReleaseResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	if c.status().GetCleanup() != eipv1.Cleanup_COMPLETE {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the process has not ended: wait for it, or kill it")
	}
	s.table.releaseHandle(c)
	return &eipv1.ProcessReleaseResult{Released: true}, nil
}
