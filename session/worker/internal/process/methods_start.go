package process

import (
	"context"
	"errors"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
)

// stdinPatience is how long a call with no timeout of its own waits for a process to read.
const stdinPatience = 5 * time.Second

// Exec serves shell.exec.
func (s *Service) Exec(ctx context.Context, params *eipv1.ShellExecParams) (*eipv1.ShellExecResult, error) {
	c, _, err := s.start(ctx, params.GetContext().GetOperationId(), params.GetRequest())
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { c.stop(reasonOf(ctx)) })()
	s.supervise(c)

	status, streams := c.status(), c.output()
	var failure *eipv1.Error
	switch {
	case status.GetCleanup() != eipv1.Cleanup_COMPLETE:
		failure = wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "some of the command's processes would not die")
		failure.Data.Process = s.describe(c)
	case status.GetTerminationReason() == eipv1.TerminationReason_OUTPUT_LIMIT:
		failure = wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "%v", c.loss())
	case status.GetTerminationReason() == eipv1.TerminationReason_BACKEND_LOST:
		failure = wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "%v", c.loss())
	}
	if failure.GetData().GetProcess() == nil {
		s.table.releaseHandle(c)
	}
	if failure != nil {
		failure.Data.ProcessStatus, failure.Data.Output = status, streams
		failure.Data.ProducedBytes = new(streams.GetStdout().GetProducedBytes() + streams.GetStderr().GetProducedBytes())
		return nil, failure
	}
	return &eipv1.ShellExecResult{Status: status, Output: streams, Receipt: &eipv1.Receipt{Outcome: outcomeOf(status)}}, nil
}

// Start serves process.start. Initial input that the process is slow to read
// goes on being written after the answer.
func (s *Service) Start(ctx context.Context, params *eipv1.ProcessStartParams) (*eipv1.ProcessStartResult, error) {
	c, fed, err := s.start(ctx, params.GetContext().GetOperationId(), params.GetRequest())
	if err != nil {
		return nil, err
	}
	go s.supervise(c)
	if s.setup.GetReportsEnds() {
		go s.reportEnd(c, programOnly(params.GetRequest().GetCommand()))
	}
	select {
	case <-fed:
	case <-time.After(stdinPatience):
	case <-ctx.Done():
		c.stop(reasonOf(ctx))
		<-c.done
		if c.status().GetCleanup() == eipv1.Cleanup_COMPLETE {
			s.table.releaseAll(c)
			return nil, ctx.Err()
		}
		return nil, s.failureAbout(c, eipv1.ErrorType_UNKNOWN_OUTCOME, "the start was abandoned, and some of its processes would not die")
	}
	return &eipv1.ProcessStartResult{Process: s.describe(c), Receipt: &eipv1.Receipt{Stage: eipv1.ReceiptStage_EXEC_CONFIRMED}}, nil
}

func (s *Service) reportEnd(c *command, program *eipv1.Command) {
	<-c.done
	// It fails only if the daemon is gone.
	_ = s.daemon.Call(context.Background(), &linkpb.ProcessEnded{Handle: c.handle, Command: program, Status: c.status()}, new(linkpb.Done))
}

func programOnly(command *eipv1.Command) *eipv1.Command {
	if shell := command.GetShell(); shell != nil {
		return &eipv1.Command{Kind: &eipv1.Command_Shell{Shell: &eipv1.ShellCommand{ProfileId: shell.GetProfileId()}}}
	}
	return &eipv1.Command{Kind: &eipv1.Command_Argv{Argv: &eipv1.ArgvCommand{ExecutableSpec: command.GetArgv().GetExecutableSpec()}}}
}

func (s *Service) failureAbout(c *command, kind eipv1.ErrorType_Enum, message string) error {
	failure := wire.Errorf(kind, "%s", message)
	failure.Data.Process = s.describe(c)
	return failure
}

func reasonOf(ended context.Context) eipv1.TerminationReason_Enum {
	if errors.Is(ended.Err(), context.DeadlineExceeded) {
		return eipv1.TerminationReason_TIMEOUT
	}
	return eipv1.TerminationReason_CANCELLED
}

func outcomeOf(status *eipv1.ProcessStatus) eipv1.Outcome_Enum {
	switch status.GetPhase() {
	case eipv1.Phase_TIMED_OUT:
		return eipv1.Outcome_TIMED_OUT
	case eipv1.Phase_CANCELLED:
		return eipv1.Outcome_CANCELLED
	default:
		return eipv1.Outcome_SUCCEEDED
	}
}
