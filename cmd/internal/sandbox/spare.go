package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// A SpareKeeper is a Driver whose Drafts can wait for their use. Each ends with the process that has made it, and a Link to it outlasts its Commit.
type SpareKeeper interface {
	// IsCurrent reports whether a Draft of the zero Origin has the root that a new one would get.
	IsCurrent(ctx context.Context, draft Draft) bool
}

// A Spare is a sandbox that runs and has run no command, and that nobody can find yet. Either Commit or Discard ends it.
type Spare struct {
	// Connection is the caller's once Commit has succeeded.
	Connection *Connection

	manager *Manager
	driver  Driver
	draft   Draft
	isCopy  bool
	unlock  func()
}

// MakeSpare does the slow part of [Manager.Create] or, unless original is nil, of [Sandbox.CopyAs].
// plan has no steps, secrets or ports. It fails with [errors.ErrUnsupported] unless the driver is a [SpareKeeper].
func (m *Manager) MakeSpare(ctx context.Context, name string, plan Plan, original *Sandbox) (*Spare, error) {
	driver, err := m.driver(plan.Driver)
	if _, keepsSpares := driver.(SpareKeeper); !keepsSpares {
		return nil, cmp.Or(err, errors.ErrUnsupported)
	}
	s := &Spare{manager: m, driver: driver, isCopy: original != nil}
	if s.unlock, err = m.locks.take(ctx, name); err != nil {
		return nil, err
	}
	prepare := func(from Origin) (err error) {
		if err = m.checkFree(ctx, name, plan.Driver, true); err == nil {
			s.draft, err = driver.Prepare(ctx, newRecord(name, plan.Spec), from)
		}
		return err
	}
	if original == nil {
		err = prepare(Origin{})
	} else {
		err = original.use(ctx, func() error { return prepare(Origin{CopyOf: original.place}) })
	}
	if err != nil {
		s.unlock()
		return nil, err
	}
	if s.Connection, err = m.connect(ctx, s.draft, Use{}); err != nil {
		return nil, errors.Join(err, s.Discard(ctx))
	}
	return s, nil
}

// Commit makes s the sandbox of its name. It discards one that has ended, or that differs from what would be made now.
func (s *Spare) Commit(ctx context.Context) (*Sandbox, error) {
	if !s.isCurrent(ctx) {
		return nil, errors.Join(fmt.Errorf("the spare %q is out of date", s.draft.Record().Name), s.Discard(ctx))
	}
	defer s.unlock()
	ctx, cancel := Regardless(ctx)
	defer cancel()
	place, err := s.draft.Commit(ctx)
	if err != nil {
		s.Connection.Close()
		return nil, err
	}
	return s.manager.sandboxAt(s.driver, place), nil
}

func (s *Spare) isCurrent(ctx context.Context) bool {
	select {
	case <-s.Connection.Lost:
		return false
	default:
		return s.isCopy || s.driver.(SpareKeeper).IsCurrent(ctx, s.draft)
	}
}

// Discard ends its processes and removes it, even once ctx has ended.
func (s *Spare) Discard(ctx context.Context) error {
	defer s.unlock()
	if s.Connection != nil {
		s.Connection.Close()
	}
	ctx, cancel := Regardless(ctx)
	defer cancel()
	return s.draft.Discard(ctx)
}
