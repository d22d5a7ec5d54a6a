// Package exit says how a13n-sandbox ends.
package exit

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"unicode"
)

// A confirmation that does not succeed ends with one of these.
const (
	Declined  = 1
	CannotAsk = 2
)

// These follow timeout(1), env(1) and the shell.
const (
	TimedOut   = 124
	OwnFailure = 125
	CannotRun  = 126
	NotFound   = 127
	SignalBase = 128
)

// An Error ends the program with a code of its own.
type Error struct {
	Code int
	// Cause is printed, unless it is nil.
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("exit code %d", e.Code) }

// KilledBy ends the program silently, with the code that a shell gives to a signal.
func KilledBy(signal syscall.Signal) error { return &Error{Code: SignalBase + int(signal)} }

// CodeOf returns the exit code that err ends the program with.
func CodeOf(err error) int {
	if exit, ok := errors.AsType[*Error](err); ok {
		return exit.Code
	} else if err != nil {
		return OwnFailure
	}
	return 0
}

// Report prints what there is to say of err, and returns the program's exit code.
func Report(err error) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*Error](err)
	if !ok {
		exit = &Error{OwnFailure, err}
	}
	if exit.Cause != nil {
		Complain(exit.Cause)
	}
	return exit.Code
}

// Complain prints an error, which may quote a sandbox, without letting it drive the terminal.
func Complain(err error) { fmt.Fprintln(os.Stderr, "a13n-sandbox:", Printable(err.Error())) }

// Printable replaces what would drive a terminal, or reorder the text on it. Lines and tabs stay.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
