package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Notes tie a sandbox's checkpoints and rollbacks to its steps. They lie in a directory of its Folder, which a fork does not get.
const (
	noteFormat       = 1
	rollbackNoteName = "steps/rollback"
)

func checkpointNoteName(tag string) string { return "steps/checkpoint-" + SafeName(tag) }

// A checkpointNote is what a checkpoint's workspace is a copy of. Without one, that is nothing.
type checkpointNote struct{ Project, Base string }

type storedNote[T checkpointNote | position] struct {
	Format int
	Note   T
}

// readNote returns the zero value if there is none.
func readNote[T checkpointNote | position](f Folder, name string) (T, error) {
	var stored storedNote[T]
	text, err := f.Read(name)
	if text == nil {
		return stored.Note, err
	}
	if err = json.Unmarshal(text, &stored); stored.Format > noteFormat {
		err = ErrLaterFormat
	}
	if err != nil {
		err = fmt.Errorf("read %s: %w", f.Path(name), err)
	}
	return stored.Note, err
}

func writeNote[T checkpointNote | position](f Folder, name string, note T) error {
	text, err := json.Marshal(storedNote[T]{noteFormat, note})
	if err != nil {
		return err
	}
	return f.Write(name, text)
}

// pinStep comes before a checkpoint, under the lock. A sandbox that has stopped runs meanwhile.
func (s *Sandbox) pinStep(ctx context.Context, tag string) error {
	if !s.KeepsSteps {
		return nil
	}
	note, hasStopped := checkpointNote{Project: s.Project}, s.State != Running
	err := s.place.Start(ctx)
	if err == nil {
		var connection *Connection
		if connection, err = s.manager.connect(ctx, s.place, Use{}); err == nil {
			note.Base, err = pin(ctx, connection.Session, tag)
			connection.Close()
		}
	}
	if err != nil && ctx.Err() == nil {
		Warn(ctx, fmt.Sprintf("The checkpoint %q has no step: %v", tag, err)) // its files are worth saving all the same
	}
	if err = context.Cause(ctx); hasStopped {
		ctx, cancel := Regardless(ctx)
		defer cancel()
		err = errors.Join(err, s.place.Stop(ctx))
	}
	if err != nil {
		return err
	}
	return writeNote(s.Folder(), checkpointNoteName(tag), note)
}

// pinFork is a part of a fork's Furnish.
func (m *Manager) pinFork(ctx context.Context, twin Record, session *client.Session) error {
	if !twin.KeepsSteps {
		return nil
	}
	base, err := pin(ctx, session, ForkTag)
	if err != nil {
		return fmt.Errorf("give the fork its original's steps: %w", err)
	}
	return writeNote(m.Folder(twin.ID), checkpointNoteName(ForkTag), checkpointNote{twin.Project, base})
}

// pin keeps the current step from being merged.
func pin(ctx context.Context, session *client.Session, tag string) (base string, _ error) {
	if !offersSteps(session) {
		return "", nil
	}
	pinned, err := session.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_CHECKPOINT, Pin: tag})
	if client.IsNoHistory(err) {
		err = nil
	}
	return pinned.GetCurrent().GetBase(), err
}
