package route

import (
	"context"
	"errors"
	"fmt"
	"io"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Window is the [run.Process] of a command in Windows Sandbox, which outlasts it.
type Window struct {
	*drivers.Window
	// Outcome is valid once Wait has returned.
	Outcome drivers.WindowOutcome

	run  func() drivers.WindowOutcome
	stop context.CancelCauseFunc
}

func (l *Launch) launchWindow(ctx context.Context, notes io.Writer) (*Window, error) {
	for _, note := range l.window.Notes() {
		fmt.Fprintln(notes, "a13n-sandbox:", exit.Printable(note))
	}
	launched, err := l.window.Launch(ctx)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	return &Window{Window: launched, run: func() drivers.WindowOutcome { return launched.Run(ctx) }, stop: stop}, nil
}

func (l *Launch) startInWindow(ctx context.Context, notes io.Writer) (run.Process, error) {
	w, err := l.launchWindow(ctx, notes)
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Signal ends the whole Sandbox, since nothing reaches the command alone.
func (w *Window) Signal(context.Context, eipv1.Signal_Enum) error {
	w.stop(errors.New("it was stopped"))
	return nil
}

// Wait has no status to return unless an exit code was observed.
func (w *Window) Wait() (*eipv1.ProcessInfo, error) {
	defer w.stop(nil)
	if w.Outcome = w.run(); w.Outcome.ExitCode == nil {
		return nil, w.Outcome.Cause
	}
	return &eipv1.ProcessInfo{Status: &eipv1.ProcessStatus{TerminationReason: eipv1.TerminationReason_EXIT, ExitCode: w.Outcome.ExitCode}}, nil
}

// Afterwards says what is left once Wait has returned, and what to do about it.
func (w *Window) Afterwards() string {
	if w.Outcome.IsRemoved {
		return "the Sandbox was stopped, and cleanup_path is removed"
	}
	return fmt.Sprintf("the Sandbox stays until its window is closed, or `wsb stop --id %s`; cleanup_path can be deleted then, or the next launch does that", w.ID)
}

// runInWindow prints the launch as soon as it is known, so that a kill does not lose it.
func (l *Launch) runInWindow(ctx context.Context, stdout, stderr io.Writer) error {
	w, err := l.launchWindow(ctx, stderr)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "launched      %s\ncleanup_path  %s\n", w.ID, exit.Printable(w.CleanupPath))
	ended, err := w.Wait()
	outcome := "unknown"
	if err == nil {
		outcome, err = fmt.Sprint("exit code ", *w.Outcome.ExitCode), run.ExitLike(ended)
	} else if err = fmt.Errorf("the command's end was not seen: %w", err); w.Outcome.HasTimedOut {
		err = &exit.Error{Code: exit.TimedOut, Cause: err}
	}
	fmt.Fprintf(stdout, "outcome       %s\n", outcome)
	fmt.Fprintln(stderr, "a13n-sandbox:", w.Afterwards())
	return err
}
