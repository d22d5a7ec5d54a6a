package cli

import (
	"errors"
	"fmt"
	"syscall"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// These follow timeout(1), env(1) and the shell.
const (
	exitTimedOut   = 124
	exitOwnFailure = 125
	exitCannotRun  = 126
	exitNotFound   = 127
	exitSignalBase = 128
)

// An exitError ends the program with a code of its own.
type exitError struct {
	code int
	// cause is printed, unless it is nil.
	cause error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit code %d", e.code) }

func killedBy(signal syscall.Signal) error { return &exitError{code: exitSignalBase + int(signal)} }

// exitLike returns what makes this program end as the command did.
func exitLike(ended *eipv1.ProcessInfo) error {
	status := ended.GetStatus()
	switch status.GetTerminationReason() {
	case eipv1.TerminationReason_EXIT:
		if status.GetExitCode() == 0 {
			return nil
		}
		return &exitError{code: int(status.GetExitCode())}
	case eipv1.TerminationReason_SIGNAL:
		return exitLikeSignal(status.GetSignal())
	case eipv1.TerminationReason_TIMEOUT:
		return &exitError{exitTimedOut, errors.New("the command timed out, and was killed")}
	case eipv1.TerminationReason_OUTPUT_LIMIT:
		ceiling := max(ended.GetOutput().GetStdout().GetRetainedBytes(), ended.GetOutput().GetStderr().GetRetainedBytes())
		return fmt.Errorf("output was cut at %d bytes, and the command killed: send it to a file, or raise the daemon's max_output_bytes_per_stream", ceiling)
	default:
		return fmt.Errorf("the daemon lost the command: %v", status.GetTerminationReason())
	}
}

func exitLikeSignal(signal eipv1.Signal_Enum) error {
	switch signal {
	case eipv1.Signal_INTERRUPT:
		return killedBy(syscall.SIGINT)
	case eipv1.Signal_TERMINATE:
		return killedBy(syscall.SIGTERM)
	case eipv1.Signal_KILL:
		return killedBy(syscall.SIGKILL)
	default:
		return &exitError{exitSignalBase, errors.New("the command died of a signal that EIP has no name for, such as SIGSEGV or SIGABRT")}
	}
}
