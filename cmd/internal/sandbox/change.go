package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/proto/client"
)

// Furnish fills a sandbox before anyone else can find it, such as with a project's files. It may be nil.
type Furnish func(ctx context.Context, session *client.Session) error

func newRecord(name string, spec Spec) Record {
	return Record{Name: name, ID: "sandbox-" + RandomWord(), Created: time.Now().UTC().Truncate(time.Second), Spec: spec}
}

// Create makes a sandbox and starts it. If it fails or is killed, no sandbox has the name.
func (m *Manager) Create(ctx context.Context, name string, plan Plan, furnish Furnish) (*Sandbox, error) {
	if err := cmp.Or(CheckName(name), plan.CheckSecrets()); err != nil {
		return nil, err
	}
	driver, err := m.driver(plan.Driver)
	if err != nil {
		return nil, err
	}
	release, err := m.locks.take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	s, err := m.create(ctx, driver, newRecord(name, plan.Spec), Origin{}, m.thenKeepSteps(plan.Spec, furnish))
	if err == nil {
		err = s.openFirstPorts(ctx, plan.Ports)
	}
	if err != nil {
		return nil, err
	}
	s.reason = plan.Reason
	s.MarkLatest()
	return s, nil
}

// create is called with the lock of the record's name.
func (m *Manager) create(ctx context.Context, driver Driver, record Record, from Origin, furnish Furnish) (*Sandbox, error) {
	checkFree := sync.OnceValue(func() error { return m.checkFree(ctx, record.Name, driver.Name(), true) })
	if _, err := driver.Find(ctx, record.Name); !errors.Is(err, ErrNotFound) {
		if err := checkFree(); err != nil {
			return nil, err
		}
	}
	// An engine can take as long to answer as another driver takes to make a sandbox, so the two overlap.
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() {
		if err := checkFree(); err != nil {
			abandon(err)
		}
	})
	place, err := m.build(ctx, driver, record, from, func(ctx context.Context, session *client.Session) error {
		if err := checkFree(); err != nil || furnish == nil {
			return err
		}
		return furnish(ctx, session)
	})
	if err != nil {
		m.forget(record.ID)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if record.hasExpired() {
			err = fmt.Errorf("the sandbox %q expired before it was ready, as its time includes any download and build: %w", record.Name, err)
		}
		return nil, err
	}
	return m.sandboxAt(driver, place), nil
}

// build makes a Draft, and commits it only once its Session has answered and it is furnished.
func (m *Manager) build(ctx context.Context, driver Driver, record Record, from Origin, furnish Furnish) (Place, error) {
	m.sweep(ctx, driver, record.Name)
	draft, err := driver.Prepare(ctx, record, from)
	if err != nil {
		return nil, err
	}
	Step(ctx, "prepared")
	connection, err := m.connect(ctx, draft, Use{})
	if err == nil {
		if furnish != nil {
			err = furnish(ctx, connection.Session)
		}
		connection.Close()
	}
	err = cmp.Or(err, context.Cause(ctx))
	ctx, cancel := Regardless(ctx)
	defer cancel()
	if err != nil {
		return nil, errors.Join(err, draft.Discard(ctx))
	}
	Step(ctx, "furnished")
	return draft.Commit(ctx)
}

// Reset makes the sandbox anew from its image or preset. It keeps its checkpoints, and its steps begin again.
// project is the directory that furnish copies in, or empty. If it fails, the sandbox is as it was.
func (s *Sandbox) Reset(ctx context.Context, project string, furnish Furnish) error {
	return s.use(ctx, func() error {
		spec := s.Spec
		spec.Project, spec.KeepsSteps = project, spec.KeepsSteps || project != ""
		return s.replace(ctx, spec, Origin{}, s.manager.thenKeepSteps(spec, furnish))
	})
}

func (s *Sandbox) replace(ctx context.Context, spec Spec, from Origin, furnish Furnish) error {
	record := Record{Name: s.Name, ID: s.ID, Created: s.Created, Spec: s.asMade(spec)}
	from.Replaces = s.place
	committing := false
	place, err := s.manager.build(ctx, s.driver, record, from, func(ctx context.Context, session *client.Session) (err error) {
		if furnish != nil {
			err = furnish(ctx, session)
		}
		if committing = err == nil && ctx.Err() == nil; committing {
			s.saveAuditLog(ctx)
		}
		return err
	})
	if err != nil && !committing {
		return fmt.Errorf("%w\nThe sandbox %q is as it was", err, s.Name)
	} else if err != nil {
		return err
	}
	if place.Record().Project != s.Project {
		s.unmarkLatest()
		defer s.MarkLatest()
	}
	s.moveTo(place)
	s.reopenPorts(ctx)
	return nil
}

// ForkTag is that of a fork's one checkpoint.
const ForkTag = "fork"

// Fork makes a sandbox of the same Spec, files and steps, with its own identity and one checkpoint. It is the user's, and no agent's.
func (s *Sandbox) Fork(ctx context.Context, name string) (*Sandbox, error) {
	return s.fork(ctx, name, func(spec *Spec) { spec.MadeBy = "" })
}

// ForkAs is Fork, with the new sandbox's MadeBy.
func (s *Sandbox) ForkAs(ctx context.Context, name, madeBy string) (*Sandbox, error) {
	return s.fork(ctx, name, func(spec *Spec) { spec.MadeBy = madeBy })
}

// ForkBriefly is Fork for a sandbox that the caller will delete. It has only these labels, and expires within life.
func (s *Sandbox) ForkBriefly(ctx context.Context, name string, labels map[string]string, life time.Duration) (*Sandbox, error) {
	return s.fork(ctx, name, func(spec *Spec) {
		spec.Labels, spec.MadeBy = labels, ""
		if end := time.Now().UTC().Add(life); spec.Expires.IsZero() || end.Before(spec.Expires) {
			spec.Expires = end
		}
	})
}

func (s *Sandbox) fork(ctx context.Context, name string, adjust func(*Spec)) (*Sandbox, error) {
	return s.copyTo(ctx, name, func() (*Sandbox, error) {
		record := newRecord(name, s.AsMade())
		adjust(&record.Spec)
		return s.createFork(ctx, record)
	})
}

// CopyAs makes a sandbox of another Plan with the same files. The Plan has the same driver, and the same image or preset.
func (s *Sandbox) CopyAs(ctx context.Context, name string, plan Plan) (*Sandbox, error) {
	return s.copyTo(ctx, name, func() (*Sandbox, error) {
		if plan.Driver != s.Driver || plan.Image != s.Image || plan.Preset != s.Preset {
			return nil, fmt.Errorf("the files of the sandbox %q cannot be put on another root", s.Name)
		} else if s.SavesOnlyWorkspace {
			return nil, fmt.Errorf("the %s driver cannot copy a sandbox's files outside %s", s.Driver, Workspace)
		}
		return s.manager.create(ctx, s.driver, newRecord(name, plan.Spec), Origin{CopyOf: s.place}, nil)
	})
}

// copyTo calls create with the locks of both names, once s is known to be usable.
func (s *Sandbox) copyTo(ctx context.Context, name string, create func() (*Sandbox, error)) (*Sandbox, error) {
	m := s.manager
	if err := CheckName(name); err != nil {
		return nil, err
	} else if name == s.Name {
		return nil, m.CheckFree(ctx, name, s.Driver)
	}
	// In one order, or two forks in opposite directions would wait for each other.
	for _, locked := range slices.Sorted(slices.Values([]string{s.Name, name})) {
		release, err := m.locks.take(ctx, locked)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if err := s.refresh(ctx); err != nil {
		return nil, err
	} else if err := cmp.Or(s.Err, s.CheckExpiry()); err != nil {
		return nil, err
	}
	return create()
}

func (s *Sandbox) createFork(ctx context.Context, record Record) (*Sandbox, error) {
	m := s.manager
	s.recordIfRunning(ctx)
	s.warnOfCoverage(ctx)
	if amended := s.Kept[networkFileName]; amended != nil {
		record.Kept = map[string][]byte{networkFileName: amended}
	}
	return m.create(ctx, s.driver, record, Origin{CopyOf: s.place, WithSteps: s.KeepsSteps}, func(ctx context.Context, session *client.Session) error {
		if err := m.pinFork(ctx, record, session); err != nil {
			return err
		}
		if err := s.Folder().shareWith(m.Folder(record.ID)); err != nil || m.options.Forked == nil {
			return err
		}
		return m.options.Forked(s.ID, record.ID)
	})
}
