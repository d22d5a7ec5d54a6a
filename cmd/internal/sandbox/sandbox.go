package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// A Sandbox is one as it was when it was looked up or last changed. It is not safe for concurrent use.
// Each change takes the sandbox's lock and looks it up again, so changes from any process come one after another.
type Sandbox struct {
	Record

	manager *Manager
	driver  Driver
	place   Place
	// reason says why its driver was chosen. Only a sandbox that was just made has one.
	reason string
}

func (m *Manager) sandboxAt(driver Driver, place Place) *Sandbox {
	s := &Sandbox{manager: m, driver: driver}
	s.moveTo(place)
	return s
}

func (s *Sandbox) moveTo(place Place) {
	s.place, s.Record = place, s.manager.amended(place.Record())
	s.Driver = s.driver.Name() // format 1 did not store it
}

// Exposure tells what the sandbox can reach.
func (s *Sandbox) Exposure() []Fact {
	ports, _ := s.OpenPorts() // a sandbox has none that cannot be read
	return s.facts(s.reason, s.WhyNoLimit, slices.Concat(ports.Facts(), s.Facts, checkpointFacts(s.SavesOnlyWorkspace)))
}

// lock returns with s as it is now. It fails if the sandbox is gone, or another has taken its name.
func (s *Sandbox) lock(ctx context.Context) (release func(), _ error) {
	release, err := s.manager.locks.take(ctx, s.Name)
	if err != nil {
		return nil, err
	}
	if err := s.refresh(ctx); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (s *Sandbox) refresh(ctx context.Context) error {
	place, err := s.driver.Find(ctx, s.Name)
	if errors.Is(err, ErrNotFound) || err == nil && place.Record().ID != s.ID {
		return fmt.Errorf("%w named %q any more", ErrNotFound, s.Name)
	} else if err != nil {
		return err
	}
	s.moveTo(place)
	return nil
}

// use does work under the lock, on a sandbox that can be used.
func (s *Sandbox) use(ctx context.Context, work func() error) error {
	release, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := cmp.Or(s.Err, s.CheckExpiry()); err != nil {
		return err
	}
	return work()
}

// CheckExpiry fails with [ErrNotFound] once the sandbox has expired.
func (s *Sandbox) CheckExpiry() error {
	if !s.hasExpired() {
		return nil
	}
	return fmt.Errorf("%w named %q any more: it expired at %s", ErrNotFound, s.Name, s.Expires.Local().Format(time.DateTime))
}

// tryExpire reports whether the sandbox is as good as gone. One that cannot be deleted gets an Err, and stays listed.
func (s *Sandbox) tryExpire(ctx context.Context) bool {
	release, err := s.manager.locks.try(s.Name)
	if release != nil {
		defer release()
		if err = s.refresh(ctx); err == nil {
			err = s.delete(ctx)
		}
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		s.State, s.Err = Unusable, fmt.Errorf("the sandbox %q has expired, and cannot be deleted: %w", s.Name, err)
		return false
	}
	return true
}

// Stop ends every process, and keeps the files. The next use starts the sandbox again.
func (s *Sandbox) Stop(ctx context.Context) error {
	return s.use(ctx, func() error {
		s.recordIfRunning(ctx)
		defer s.closePorts()
		return s.place.Stop(ctx)
	})
}

// CheckDelete says why this release cannot delete the sandbox, if so.
func (s *Sandbox) CheckDelete() error {
	if errors.Is(s.Err, ErrLaterFormat) {
		return s.Err
	}
	return nil
}

// Delete removes the sandbox and its checkpoints. If it fails, it can be called again.
func (s *Sandbox) Delete(ctx context.Context) error {
	release, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.delete(ctx)
}

// DeleteThen is Delete, but may leave the removal of files to finish, which the caller calls unless there is an error.
// If this process ends first, a later change removes them.
func (s *Sandbox) DeleteThen(ctx context.Context) (finish func(), _ error) {
	if _, ok := s.place.(Unlister); !ok {
		return func() {}, s.Delete(ctx)
	}
	release, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	if err = s.CheckDelete(); err == nil {
		err = s.place.(Unlister).Unlist(ctx)
	}
	if err != nil {
		release()
		return nil, err
	}
	s.closePorts()
	return func() {
		defer release()
		s.forget()
		s.manager.sweep(context.WithoutCancel(ctx), s.driver, s.Name)
	}, nil
}

func (s *Sandbox) delete(ctx context.Context) error {
	if err := s.CheckDelete(); err != nil {
		return err
	}
	s.manager.sweep(ctx, s.driver, s.Name)
	if err := s.place.Delete(ctx); err != nil {
		return err
	}
	s.closePorts()
	s.forget()
	return nil
}

func (s *Sandbox) forget() {
	s.unmarkLatest()
	s.manager.forget(s.ID)
}

// Export writes the file system as a tar stream.
func (s *Sandbox) Export(ctx context.Context, to io.Writer) error {
	return s.use(ctx, func() error { return s.place.Export(ctx, to) })
}
