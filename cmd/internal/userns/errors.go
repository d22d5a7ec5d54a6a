package userns

import (
	"errors"
	"syscall"
)

// A RefusedError says that this machine does not let the user make a namespace, or be its root.
type RefusedError struct{ Cause error }

func (e *RefusedError) Error() string { return "make a user namespace: " + e.Cause.Error() }
func (e *RefusedError) Unwrap() error { return e.Cause }

// A jobError is an error as it crosses from a job to its parent.
type jobError struct {
	Message string
	Errno   syscall.Errno
	// Refused says that Message is the Cause of a RefusedError.
	Refused bool
}

func (e *jobError) Error() string { return e.Message }

func (e *jobError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}

func packError(err error) *jobError {
	if err == nil {
		return nil
	}
	refusal, refused := errors.AsType[*RefusedError](err)
	if refused {
		err = refusal.Cause
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &jobError{err.Error(), errno, refused}
}

func (e *jobError) unpack() error {
	if e.Refused {
		return &RefusedError{e}
	}
	return e
}
