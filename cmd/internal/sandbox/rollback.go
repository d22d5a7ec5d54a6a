package sandbox

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// CheckRollback says why the sandbox cannot be rolled back, if so. A removed one can, to a checkpoint that is left.
func (s *Sandbox) CheckRollback(ctx context.Context) error {
	if s.State == Removed && s.hasCheckpoints(ctx) {
		return s.CheckExpiry()
	}
	return cmp.Or(s.Err, s.CheckExpiry())
}

// Rollback returns the files to a checkpoint, and ends every process. Undo takes it back. If it fails, the sandbox is as it was.
func (s *Sandbox) Rollback(ctx context.Context, tag string) error {
	release, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.rollback(ctx, tag)
}

func (s *Sandbox) rollback(ctx context.Context, tag string) error {
	if err := s.CheckRollback(ctx); err != nil {
		return err
	}
	if _, err := s.FindCheckpoint(ctx, tag); err != nil {
		return err
	}
	s.warnOfCoverage(ctx)
	if !s.KeepsSteps {
		return s.replace(ctx, s.Spec, Origin{Checkpoint: tag}, nil)
	}
	saved, err := readNote[checkpointNote](s.Folder(), checkpointNoteName(tag))
	if err != nil {
		return err
	}
	if saved.Base == "" && saved.Project != "" {
		saved.Base = UnknownBase
	}
	s.recordIfRunning(ctx)
	spec, furnish := s.Spec, s.resumeAt(tag, saved.Base)
	spec.Project = saved.Project
	// The steps of one project say nothing about another's files.
	from := Origin{Checkpoint: tag, WithSteps: saved.Project == s.Project && s.State != Removed}
	err = s.replace(ctx, spec, from, furnish)
	if lost, ok := errors.AsType[stepsError](err); ok && from.WithSteps && ctx.Err() == nil {
		// A rollback is the way out of damage, and that may be the history's.
		Warn(ctx, "The steps begin anew, since the earlier ones cannot be continued: "+lost.Error())
		err = s.replace(ctx, spec, Origin{Checkpoint: tag}, furnish)
	}
	return err
}

// A stepsError is the failure of a history that a rollback has passed on.
type stepsError struct{ error }

func (e stepsError) Unwrap() error { return e.error }

// resumeAt returns the Furnish of a rollback, which ends on a step with the checkpoint's base.
func (s *Sandbox) resumeAt(tag, base string) Furnish {
	return func(ctx context.Context, session *client.Session) error {
		if !offersSteps(session) {
			return nil
		}
		_, err := session.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_ROLLBACK, Label: CommandLabel("rollback", tag), Base: base})
		if client.IsNoHistory(err) {
			err = s.manager.KeepSteps(ctx, session, StepSettings{Base: strings.TrimSuffix(base, NotAtBase) + NotAtBase})
		}
		if err != nil {
			return stepsError{err}
		}
		return s.notePosition(ctx, session)
	}
}

// A position tells whether anything has happened in a history.
type position struct {
	Current, Newest uint64
	// Time is the current step's, which tells it from one of that number in another history.
	Time time.Time
}

func positionIn(ctx context.Context, session *client.Session) (position, error) {
	current, err := recordFound(ctx, session)
	if err != nil {
		return position{}, err
	}
	at := position{Current: current.GetNumber(), Time: current.GetTime().AsTime()}
	later, _, err := session.Steps(ctx, at.Current)
	for _, step := range later {
		at.Newest = step.GetNumber()
	}
	return at, err
}

// notePosition keeps where a rollback, or its reversal, leaves the history.
func (s *Sandbox) notePosition(ctx context.Context, session *client.Session) error {
	if !s.KeepsSteps || !offersSteps(session) {
		return nil
	}
	at, err := positionIn(ctx, session)
	if err != nil {
		return nil //nolint:nilerr // with an older note, Undo goes by steps and says what is wrong with them
	}
	return writeNote(s.Folder(), rollbackNoteName, at)
}

// hasStepsSinceRollback also says yes if there was no rollback. It keeps an ordinary Undo from asking the driver.
func (s *Sandbox) hasStepsSinceRollback(ctx context.Context) (has bool, _ error) {
	noted, err := readNote[position](s.Folder(), rollbackNoteName)
	if !s.KeepsSteps || err != nil || noted.Time.IsZero() {
		return s.KeepsSteps, err
	}
	err = s.withSteps(ctx, func(session *client.Session) error {
		now, err := positionIn(ctx, session)
		has = now.Current != noted.Current || now.Newest != noted.Newest || !now.Time.Equal(noted.Time)
		return err
	})
	return has, err
}

// reverseRollback exchanges the files for the former ones, if those are the wanted ones and no step has come since.
// Steps could not bring back what they leave out, which in a container is all but the workspace.
func (s *Sandbox) reverseRollback(ctx context.Context, wanted Former, kill bool) (isDone bool, _ error) {
	if has, err := s.hasStepsSinceRollback(ctx); has || err != nil {
		return false, err
	}
	err := s.use(ctx, func() error {
		if former, err := s.place.Former(ctx); former != wanted || err != nil {
			return err
		}
		if commands := s.runningCommands(ctx); commands != nil && !kill {
			return &BusyError{Commands: commands}
		}
		err := s.replace(ctx, s.Spec, Origin{IsFormer: true}, s.notePosition)
		isDone = err == nil
		return err
	})
	return isDone, err
}

// runningCommands returns none for a daemon that does not answer.
func (s *Sandbox) runningCommands(ctx context.Context) (commands []string) {
	s.askIfRunning(ctx, func(ctx context.Context, session *client.Session) {
		listed, _ := session.ProcessList(ctx, new(eipv1.ProcessListParams))
		for _, process := range listed.GetProcesses() {
			if process.GetStatus().GetPhase() == eipv1.Phase_RUNNING {
				commands = append(commands, s.safeLabel(process.GetCommand()))
			}
		}
	})
	return commands
}

// recordIfRunning gives the latest changes a step, before the history is passed on or its daemon ends. Failing that, the next daemon finds them.
func (s *Sandbox) recordIfRunning(ctx context.Context) {
	if s.KeepsSteps {
		s.askIfRunning(ctx, func(ctx context.Context, session *client.Session) { _, _ = recordFound(ctx, session) })
	}
}

// stepPatience bounds the wait for a daemon whose answer a change can do without.
const stepPatience = 5 * time.Second

func (s *Sandbox) askIfRunning(ctx context.Context, ask func(context.Context, *client.Session)) {
	if s.State != Running {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	if connection, err := s.manager.connect(ctx, s.place, Use{}); err == nil {
		defer connection.Close()
		ask(ctx, connection.Session)
	}
}
