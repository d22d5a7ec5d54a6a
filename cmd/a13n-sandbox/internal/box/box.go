// Package box keeps named sandboxes: containers of our image, each driven through
// the daemon inside it. The engine's labels are the record, and a trace of it outlives a prune.
//
// Nothing here asks the user anything, or writes to stdout.
package box

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/engine"
	"a13n-sandbox/cmd/a13n-sandbox/internal/userconfig"
)

// ErrNotFound is in the error for a name that no sandbox has.
var ErrNotFound = errors.New("there is no sandbox")

// errLaterFormat is in the Err of a sandbox whose parts only a later release can find.
var errLaterFormat = errors.New("takes a later a13n-sandbox")

// A Manager has the sandboxes of one engine. It is safe for concurrent use.
type Manager struct {
	engine   *engine.Engine
	config   userconfig.Config
	progress io.Writer
}

// Open finds the user's engine. The output of image builds goes to progress.
func Open(progress io.Writer) (*Manager, error) {
	config, err := userconfig.Load()
	if err != nil {
		return nil, err
	}
	found, err := engine.Find(config.Engine)
	if err != nil {
		return nil, err
	}
	return &Manager{found, config, progress}, nil
}

// A Sandbox is one as it was when it was looked up. It is not safe for concurrent use.
type Sandbox struct {
	Name string `json:"name"`
	// ID is its Device's identity, which lasts through resets and rollbacks.
	ID string `json:"id"`
	// State is the engine's word, such as running or exited, or else unusable or removed. One that has stopped starts on use.
	State   string    `json:"state"`
	Created time.Time `json:"created"`
	Spec
	// Err says why the sandbox cannot be used, if so. Its Spec is zero unless its labels could be read.
	Err error `json:"-"`

	manager *Manager
	// container is the engine's ID, which a reset or a rollback changes.
	container string
	// format is that of its labels, which it keeps for life.
	format int
	// proxies are the HOST:PORT of those that the engine has given it.
	proxies []string
}

// List returns the sandboxes in the order of their names, those that cannot be used included.
func (m *Manager) List(ctx context.Context) ([]*Sandbox, error) {
	sandboxes, err := m.list(ctx)
	m.protect(ctx, sandboxes...)
	return sandboxes, err
}

func (m *Manager) list(ctx context.Context) ([]*Sandbox, error) {
	containers, err := m.containers(ctx)
	if err != nil {
		return nil, err
	}
	// A replacement stands for its sandbox only once the original has gone.
	slices.SortFunc(containers, func(a, b *container) int {
		return cmp.Or(strings.Compare(a.sandboxName(), b.sandboxName()), a.Created.Compare(b.Created))
	})
	containers = slices.CompactFunc(containers, func(a, b *container) bool { return a.sandboxName() == b.sandboxName() })
	sandboxes := make([]*Sandbox, len(containers))
	for i, c := range containers {
		sandboxes[i] = m.sandboxIn(c)
	}
	return sandboxes, nil
}

// Find returns the sandbox of that name, if it can be used.
func (m *Manager) Find(ctx context.Context, name string) (*Sandbox, error) {
	s, err := m.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	if s.Err != nil {
		return nil, s.Err
	}
	return s, nil
}

// Lookup also returns a sandbox that has an Err, and is good only for Delete and, if CheckRollback agrees, Rollback.
func (m *Manager) Lookup(ctx context.Context, name string) (*Sandbox, error) {
	s, err := m.lookup(ctx, name)
	if err == nil {
		s.protectIfNeeded(ctx)
	}
	return s, err
}

func (m *Manager) lookup(ctx context.Context, name string) (*Sandbox, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if found, err := m.inspect(ctx, containerName(name)); err == nil && found.sandboxName() == name {
		return m.sandboxIn(found), nil
	}
	// This tells a missing sandbox from an engine that is down, and finds one whose replacement was interrupted.
	all, err := m.list(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(s *Sandbox) bool { return s.Name == name }); i >= 0 {
		return all[i], nil
	}
	if removed, err := m.findRemoved(ctx, name); removed != nil || err != nil {
		return removed, err
	}
	return nil, fmt.Errorf("%w named %q", ErrNotFound, name)
}

// CheckFree says why a new sandbox cannot have that name, if so.
func (m *Manager) CheckFree(ctx context.Context, name string) error {
	switch s, err := m.lookup(ctx, name); {
	case err == nil && s.removed() != nil:
		if len(s.removed().checkpoints) > 0 {
			return fmt.Errorf("the name %q is not free, though %s", name, s.Err.Error())
		}
		s.removeTrace() // nothing else is left of it
		return nil
	case err == nil:
		return fmt.Errorf("a sandbox named %q exists: use it, delete it, or choose another name", name)
	case errors.Is(err, ErrNotFound):
		return nil
	default:
		return err
	}
}
