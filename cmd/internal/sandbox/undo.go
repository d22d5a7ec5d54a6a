package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// UndoOptions say how far an Undo goes.
type UndoOptions struct {
	// To, unless it is nil, is the step to return to. It may be one that was undone.
	To *uint64
	// Kill ends the processes that a [*BusyError] would name.
	Kill bool
}

// A Move tells what an Undo or a Redo did.
type Move struct {
	// OfRollback says that a rollback was taken back or made again, which ended every process. Nothing else is then set.
	OfRollback bool
	From, To   StepInfo
	// Restored counts what was written or removed.
	Restored uint64
	// TooLarge are the files that were left as they are, since the history has no room for them.
	TooLarge []string
	Killed   []Writer
}

// A Writer is a process that has a file to be restored open for writing.
type Writer struct {
	PID           uint32
	Program, Path string
}

func (w Writer) String() string {
	return fmt.Sprintf("%s (process %d) has %s open for writing", quote.Words(w.Program), w.PID, quote.Words(w.Path))
}

// A BusyError names the processes for whose sake nothing was changed.
type BusyError struct {
	// Writers would lose what they write later.
	Writers []Writer
	// Commands would end with the rest, as a rollback is taken back or made again.
	Commands []string
}

func (e *BusyError) Error() string {
	const shown = 10
	lines := []string{"nothing was changed, since these would lose what they write from now on:"}
	if e.Writers == nil {
		lines[0] = "nothing was changed, since to reverse a rollback ends every process, and these still run:"
	}
	for _, writer := range e.Writers {
		lines = append(lines, writer.String())
	}
	for _, command := range e.Commands {
		lines = append(lines, quote.Words(command))
	}
	if more := len(lines) - 1 - shown; more > 0 {
		lines = append(lines[:1+shown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

// Undo returns the files to the step before, and leaves processes running. Right after a rollback it takes that back instead,
// even in a sandbox that keeps no steps.
func (s *Sandbox) Undo(ctx context.Context, o UndoOptions) (Move, error) {
	if o.To != nil {
		return s.move(ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: *o.To, Kill: o.Kill})
	}
	if isDone, err := s.reverseRollback(ctx, RolledBackFrom, o.Kill); isDone || err != nil {
		return Move{OfRollback: isDone}, err
	}
	return s.move(ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_UNDO, Kill: o.Kill})
}

// Redo reverses the last Undo.
func (s *Sandbox) Redo(ctx context.Context, kill bool) (Move, error) {
	if isDone, err := s.reverseRollback(ctx, RolledBackTo, kill); isDone || err != nil {
		return Move{OfRollback: isDone}, err
	}
	return s.move(ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_REDO, Kill: kill})
}

func (s *Sandbox) move(ctx context.Context, params *eipv1.HistoryMoveParams) (move Move, _ error) {
	err := s.withSteps(ctx, func(session *client.Session) error {
		result, err := session.HistoryMove(ctx, params)
		if refusal, ok := errors.AsType[*eipv1.Error](err); ok && wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
			return errors.New(refusal.GetMessage()) // a whole sentence, to which its type adds nothing
		} else if err != nil {
			return err
		}
		var writers []Writer
		for _, w := range result.GetWriters() {
			writers = append(writers, Writer{w.GetPid(), w.GetProgram(), string(w.GetPath())})
		}
		if !result.GetMoved() {
			return &BusyError{Writers: writers}
		}
		move = Move{From: describeStep(result.GetFrom()), To: describeStep(result.GetTo()), Restored: result.GetRestored(), Killed: writers}
		for _, path := range result.GetTooLarge() {
			move.TooLarge = append(move.TooLarge, string(path))
		}
		return nil
	})
	return move, err
}
