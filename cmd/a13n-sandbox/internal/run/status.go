package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// ExitLike returns what makes this program end as the command did.
func ExitLike(ended *eipv1.ProcessInfo) error {
	status := ended.GetStatus()
	switch status.GetTerminationReason() {
	case eipv1.TerminationReason_EXIT:
		if status.GetExitCode() == 0 {
			return nil
		}
		return &exit.Error{Code: int(status.GetExitCode())}
	case eipv1.TerminationReason_SIGNAL:
		return exitLikeSignal(status)
	case eipv1.TerminationReason_TIMEOUT:
		return &exit.Error{Code: exit.TimedOut, Cause: errors.New("the command timed out, and was killed")}
	case eipv1.TerminationReason_OUTPUT_LIMIT:
		ceiling := max(ended.GetOutput().GetStdout().GetRetainedBytes(), ended.GetOutput().GetStderr().GetRetainedBytes())
		return fmt.Errorf("the command reached a limit on output, which was cut at %d bytes, and was killed: send it to a file, or raise the limit", ceiling)
	default:
		return fmt.Errorf("the daemon lost the command: %v", status.GetTerminationReason())
	}
}

func exitLikeSignal(status *eipv1.ProcessStatus) error {
	named := map[eipv1.Signal_Enum]syscall.Signal{
		eipv1.Signal_INTERRUPT: syscall.SIGINT, eipv1.Signal_TERMINATE: syscall.SIGTERM, eipv1.Signal_KILL: syscall.SIGKILL,
	}
	limits := map[eipv1.Limit_Enum]string{
		eipv1.Limit_CPU_TIME: "CPU time", eipv1.Limit_MEMORY: "memory", eipv1.Limit_PROCESS_COUNT: "processes",
	}
	signal := cmp.Or(int(status.GetSignalNumber()), int(named[status.GetSignal()]))
	ending := &exit.Error{Code: exit.SignalBase + signal}
	if limit, reached := limits[status.GetLimit()]; reached {
		ending.Cause = fmt.Errorf("the command reached its limit on %s, and was killed", limit)
	} else if signal == 0 {
		ending.Cause = errors.New("the command died of a signal that EIP has no name for, such as SIGSEGV or SIGABRT")
	}
	return ending
}

// ExplainRefusal gives a failed start the exit code that a shell would.
func ExplainRefusal(ctx context.Context, session *client.Session, program string, refusal error) error {
	lead := fmt.Sprintf("cannot run %q: ", program) // which the daemon may have said too
	cannotRun := &exit.Error{Code: exit.CannotRun, Cause: errors.New(lead + strings.TrimPrefix(wire.AsError(refusal).GetMessage(), lead))}
	switch wire.TypeOf(refusal) {
	case eipv1.ErrorType_COMMAND_START_FAILED:
		return cannotRun
	case eipv1.ErrorType_DENIED:
		// EIP has one error for missing and for not executable.
		if path.IsAbs(program) {
			if _, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: program}); wire.TypeOf(err) != eipv1.ErrorType_NOT_FOUND_OR_DENIED {
				return cannotRun
			}
		}
		return &exit.Error{Code: exit.NotFound, Cause: cannotRun.Cause}
	default:
		return fmt.Errorf("start %q: %w", program, refusal)
	}
}

// DescribeEnding words how a command has ended.
func DescribeEnding(ended *eipv1.ProcessInfo) string {
	switch code := exit.CodeOf(ExitLike(ended)); {
	case ended.GetStatus().GetTerminationReason() == eipv1.TerminationReason_TIMEOUT:
		return "timed out"
	case code == 0:
		return "succeeded"
	default:
		return fmt.Sprint("exit code ", code)
	}
}
