package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// cleanUpPatience bounds work that must be finished although the user has given up.
const cleanUpPatience = time.Minute

// Regardless returns a context for such work.
func Regardless(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
}

// Options set up a Manager.
type Options struct {
	// Drivers are all that a Spec can name. The first that can run is the default.
	Drivers []Driver
	// OnceDrivers are those that a Spec can name if it [Spec.IsLaidOut].
	OnceDrivers []OnceDriver
	// Preferred, unless it is empty, names the default instead, and PreferredFor says why.
	Preferred, PreferredFor string
	// IsChosen says that the user has named Preferred, which then holds even where another driver could show this machine.
	IsChosen bool
	// LockDirectory is shared by all processes of the user.
	LockDirectory string
	// Directory is where the Manager keeps each sandbox's [Folder]. No sandbox may reach it.
	Directory string
	// StepsBudget is how many bytes the steps of one sandbox may hold beyond its start. Zero is the daemon's default.
	StepsBudget uint64
	// Relay may be nil, and sandboxes then have no ports.
	Relay Relay
	// Deleted and Forked, unless nil, keep what a face has stored by a sandbox's ID in step with it.
	Deleted func(id string)
	Forked  func(id, twinID string) error
}

// A Manager owns the life cycle of sandboxes on all drivers: their locks, their expiry,
// and what a killed change has left. It is safe for concurrent use.
type Manager struct {
	options Options
	locks   locks
}

// NewManager asks its drivers nothing yet.
func NewManager(o Options) *Manager {
	return &Manager{options: o, locks: locks{o.LockDirectory}}
}

// Only returns a Manager of the same sandboxes that knows no other driver. It does not see that another has a name.
func (m *Manager) Only(driver string) *Manager {
	o := m.options
	o.Drivers = slices.DeleteFunc(slices.Clone(o.Drivers), func(d Driver) bool { return d.Name() != driver })
	return NewManager(o)
}

// Plan chooses a driver for spec, and makes nothing. ceiling may be nil.
func (m *Manager) Plan(ctx context.Context, spec Spec, ceiling *Ceiling) (Plan, error) {
	spec, err := spec.Settle()
	if err = cmp.Or(err, ceiling.Fit(spec)); err != nil {
		return Plan{}, err
	}
	if spec.IsLaidOut() {
		return m.layOut(ctx, spec)
	} else if err := checkNoPermissions(); err != nil && spec.Once == nil {
		return Plan{}, err
	}
	reason := "it was asked for"
	if spec.Driver == "" && spec.Image == HostImage {
		spec.Driver, reason = m.HostDriver(), "the image is this machine"
	} else if spec.Driver == "" {
		spec.Driver, reason = m.options.Preferred, m.options.PreferredFor
	}
	var can Abilities
	if spec.Driver == "" {
		spec.Driver, can, reason, err = m.chooseDriver(ctx, spec)
	} else if driver, missing := m.driver(spec.Driver); missing != nil {
		err = missing
	} else {
		can, err = driver.Abilities(ctx, spec)
	}
	if err != nil {
		return Plan{}, err
	}
	plan, err := MakePlan(spec, ceiling, can)
	plan.Reason = reason
	return plan, err
}

// PlanWithRoot calls plan. It gives a spec that names no root this machine's own programs, or the preset where no driver can show those.
func (m *Manager) PlanWithRoot(spec Spec, preset string, plan func(Spec) (Plan, error)) (Plan, error) {
	if spec.Image != "" || spec.Preset != "" {
		return plan(spec)
	}
	if spec.Driver == "" && m.options.IsChosen {
		spec.Driver = m.options.Preferred
	}
	if spec.Driver == "" || spec.Driver == m.HostDriver() {
		onHost := spec
		onHost.Image = HostImage
		if planned, err := plan(onHost); spec.Driver != "" || !IsUnavailable(err) {
			return planned, err
		}
	}
	spec.Preset = preset
	return plan(spec)
}

func (m *Manager) chooseDriver(ctx context.Context, spec Spec) (name string, _ Abilities, reason string, _ error) {
	var causes []string
	for _, driver := range m.options.Drivers {
		if _, skip := driver.(NamedOnly); skip {
			continue
		}
		spec.Driver = driver.Name()
		can, err := driver.Abilities(ctx, spec)
		if !IsUnavailable(err) {
			return driver.Name(), can, cmp.Or(strings.Join(causes, "; "), "it can run here"), err
		}
		causes = append(causes, fmt.Sprintf("the %s driver cannot run: %v", driver.Name(), err))
	}
	return "", Abilities{}, "", &UnavailableError{Cause: errors.New(strings.Join(causes, "\n"))}
}

// IsUnavailable reports whether err has an [*UnavailableError].
func IsUnavailable(err error) bool {
	_, is := errors.AsType[*UnavailableError](err)
	return is
}

func (m *Manager) driver(name string) (Driver, error) {
	if i := slices.IndexFunc(m.options.Drivers, func(d Driver) bool { return d.Name() == name }); i >= 0 {
		return m.options.Drivers[i], nil
	}
	return nil, fmt.Errorf("there is no driver %q: choose %s", name, strings.Join(m.DriverNames(), " or "))
}

// Abilities tells what the named driver could enforce for a sandbox with every default.
func (m *Manager) Abilities(ctx context.Context, name string) (Abilities, error) {
	driver, missing := m.driver(name)
	spec, err := Spec{Driver: name}.Settle()
	if err = cmp.Or(missing, err); err != nil {
		return Abilities{}, err
	}
	return driver.Abilities(ctx, spec)
}

// Claim is that of the named driver, and does nothing unless that is a [Claimer].
func (m *Manager) Claim(ctx context.Context, name string, lose func(error)) (release func(), _ error) {
	driver, err := m.driver(name)
	if claimer, ok := driver.(Claimer); ok {
		return claimer.Claim(ctx, lose)
	}
	return func() {}, err
}

// HostDriver names the one that takes [HostImage].
func (m *Manager) HostDriver() string { return m.options.Drivers[0].Name() }

// DriverNames lists the Drivers.
func (m *Manager) DriverNames() (names []string) {
	for _, driver := range m.options.Drivers {
		names = append(names, driver.Name())
	}
	return names
}

// List returns the sandboxes of all drivers in the order of their names, those that cannot be used included.
// It deletes those that have expired. With an error it still returns the other drivers' sandboxes, and one that [IsUnavailable] is only a warning.
func (m *Manager) List(ctx context.Context) (sandboxes []*Sandbox, failures error) {
	for _, driver := range m.options.Drivers {
		places, err := driver.List(ctx)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("list the %s driver's sandboxes: %w", driver.Name(), err))
			continue
		}
		m.sweep(ctx, driver, "")
		for _, place := range places {
			if s := m.sandboxAt(driver, place); !s.hasExpired() || !s.tryExpire(ctx) {
				sandboxes = append(sandboxes, s)
			}
		}
	}
	slices.SortStableFunc(sandboxes, func(a, b *Sandbox) int { return strings.Compare(a.Name, b.Name) })
	return sandboxes, failures
}

// Find returns the sandbox of that name, if it can be used.
func (m *Manager) Find(ctx context.Context, name string) (*Sandbox, error) {
	s, err := m.Lookup(ctx, name)
	if err != nil {
		return nil, err
	} else if s.Err != nil {
		return nil, s.Err
	}
	return s, nil
}

// Lookup also returns a sandbox that has an Err.
func (m *Manager) Lookup(ctx context.Context, name string) (*Sandbox, error) {
	s, err := m.lookup(ctx, name)
	if err == nil && s.hasExpired() && s.tryExpire(ctx) {
		return nil, s.CheckExpiry()
	}
	return s, err
}

// lookup asks the drivers in turn, so that a sandbox of the first does not wait for an engine.
func (m *Manager) lookup(ctx context.Context, name string) (*Sandbox, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	unasked := ""
	for _, driver := range m.options.Drivers {
		switch place, err := driver.Find(ctx, name); {
		case err == nil:
			return m.sandboxAt(driver, place), nil
		case errors.Is(err, ErrNotFound):
		case IsUnavailable(err):
			unasked += fmt.Sprintf("\nThe %s driver could not be asked: %v", driver.Name(), err)
		default:
			return nil, &silentDriverError{driver.Name(), err}
		}
	}
	return nil, fmt.Errorf("%w named %q%s", ErrNotFound, name, unasked)
}

// A silentDriverError is a driver that is installed and does not answer, such as an engine that is down.
type silentDriverError struct {
	driver string
	error
}

func (e *silentDriverError) Unwrap() error { return e.error }

// A NameTakenError refuses a name for a new sandbox.
type NameTakenError struct{ error }

// NameTaken returns the error for a name that a sandbox has.
func NameTaken(name string) error {
	return &NameTakenError{fmt.Errorf("a sandbox named %q exists: use it, delete it, or choose another name", name)}
}

// CheckFree says why a new sandbox on that driver cannot have that name, if so.
func (m *Manager) CheckFree(ctx context.Context, name, driver string) error {
	return m.checkFree(ctx, name, driver, false)
}

// checkFree deletes what has expired or has nothing left, if the caller holds the name's lock.
func (m *Manager) checkFree(ctx context.Context, name, driver string, locked bool) error {
	s, err := m.lookup(ctx, name)
	if silent, ok := errors.AsType[*silentDriverError](err); errors.Is(err, ErrNotFound) || ok && silent.driver != driver {
		return nil // an engine that is down must not keep another driver from working
	} else if err != nil {
		return err
	}
	isGone := s.hasExpired()
	if s.State == Removed && !isGone {
		if isGone = !s.hasCheckpoints(ctx); !isGone {
			return &NameTakenError{fmt.Errorf("the name %q is not free, though %s", name, s.Err.Error())}
		}
	}
	switch {
	case !isGone:
		return NameTaken(name)
	case locked:
		return s.delete(ctx)
	default:
		return nil
	}
}

// sweep removes what killed changes have left. The caller holds the lock of the name held, unless that is empty.
// What cannot be removed now is tried again by the next change.
func (m *Manager) sweep(ctx context.Context, driver Driver, held string) {
	leftovers, _ := driver.Leftovers(ctx)
	var others []string
	for _, leftover := range leftovers {
		if leftover.Name == held {
			_ = leftover.Remove(ctx)
		} else if !slices.Contains(others, leftover.Name) {
			others = append(others, leftover.Name)
		}
	}
	for _, name := range others {
		if release, _ := m.locks.try(name); release != nil {
			// Asked again under the lock: a Draft may have been committed since.
			leftovers, _ = driver.Leftovers(ctx)
			for _, leftover := range leftovers {
				if leftover.Name == name {
					_ = leftover.Remove(ctx)
				}
			}
			release()
		}
	}
}
