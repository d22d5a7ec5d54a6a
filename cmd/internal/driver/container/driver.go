// Package container is the driver for Docker and Podman. A sandbox is a container, and the engine's labels are its record.
package container

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// Name is the driver's.
const Name = "container"

// A Driver has the sandboxes of the user's engine.
type Driver struct {
	config userconfig.Config
	// engine is valid once find has succeeded.
	engine *engine.Engine
	find   func() error
}

// New looks for the engine only on first use.
func New(config userconfig.Config) *Driver {
	d := &Driver{config: config}
	d.find = sync.OnceValue(func() (err error) {
		d.engine, err = engine.Find(config.Engine)
		return err
	})
	return d
}

// Name returns [Name].
func (d *Driver) Name() string { return Name }

// Abilities asks the engine, whose machine may not be this one.
func (d *Driver) Abilities(ctx context.Context, spec sandbox.Spec) (sandbox.Abilities, error) {
	if spec.Image == sandbox.HostImage {
		return sandbox.Abilities{}, errors.New("only the native driver can show this machine as an image")
	} else if spec.Network == sandbox.NetworkPublic && len(spec.PrivateHosts) > 0 {
		return sandbox.Abilities{}, sandbox.ErrBlocksPrivate
	}
	planned := &place{record: record{Spec: spec}}
	if err := planned.checkLoginsHidden(); err != nil {
		return sandbox.Abilities{}, err
	}
	var info *engine.Info
	err := d.find()
	if err == nil {
		info, err = d.engine.Info(ctx)
	}
	if err != nil {
		return sandbox.Abilities{}, &sandbox.UnavailableError{Cause: err}
	}
	if spec.Image != "" {
		if _, err := d.findDaemon(ctx); err != nil {
			return sandbox.Abilities{}, err
		}
	}
	return sandbox.Abilities{
		MemoryBytes: info.MemoryBytes, LimitsMemory: info.LimitsMemory, LimitsPIDs: info.LimitsPIDs,
		LimitsCPU:  true, // checkLimits finds out
		WhyNoLimit: "the cgroups of " + d.engine.Name() + " lack the controller",
		Facts:      planned.Record().Facts,
	}, nil
}

// List also keeps each sandbox's checkpoints from a prune.
func (d *Driver) List(ctx context.Context) ([]sandbox.Place, error) {
	if err := d.find(); err != nil {
		return nil, d.ifChosen(err)
	}
	found, err := d.list(ctx)
	if err != nil {
		return nil, d.silence(err)
	}
	d.protect(ctx, found...)
	places := make([]sandbox.Place, len(found))
	for i, p := range found {
		places[i] = p
	}
	return places, nil
}

// ifChosen takes the lack of an engine for an error only if the user has chosen this driver.
func (d *Driver) ifChosen(err error) error {
	if d.config.PrefersContainers {
		return err
	}
	return nil
}

// silence words an engine that does not answer. For a user who has shown no sign of using it, that is no failure.
func (d *Driver) silence(err error) error {
	if d.config.PrefersContainers || hasTraces() {
		return err
	}
	return &sandbox.UnavailableError{Cause: err}
}

func (d *Driver) list(ctx context.Context) ([]*place, error) {
	containers, err := d.containers(ctx)
	if err != nil {
		return nil, err
	}
	// A replacement stands for its sandbox only once the original has gone.
	slices.SortFunc(containers, func(a, b *container) int {
		return cmp.Or(strings.Compare(a.sandboxName(), b.sandboxName()), a.Created.Compare(b.Created))
	})
	containers = slices.CompactFunc(containers, func(a, b *container) bool { return a.sandboxName() == b.sandboxName() })
	places := make([]*place, len(containers))
	for i, c := range containers {
		places[i] = d.sandboxIn(c)
	}
	return places, nil
}

// Find also returns a sandbox whose container something else has removed.
func (d *Driver) Find(ctx context.Context, name string) (sandbox.Place, error) {
	if err := d.find(); err != nil {
		return nil, cmp.Or(d.ifChosen(err), sandbox.ErrNotFound)
	}
	p, err := d.lookup(ctx, name)
	if err != nil {
		return nil, d.silence(err)
	} else if p == nil {
		return nil, sandbox.ErrNotFound
	}
	p.protectIfNeeded(ctx)
	return p, nil
}

// lookup returns nil if there is none.
func (d *Driver) lookup(ctx context.Context, name string) (*place, error) {
	if lacks, err := d.engine.SurelyLacks(ctx, containerName(name)); err != nil {
		return nil, err
	} else if lacks {
		return d.findRemoved(ctx, name)
	}
	// By the start of the name, which also finds one whose replacement was interrupted.
	containers, err := described[container](ctx, d, "container", "--all", "--filter", "name="+containerName(name))
	if err != nil {
		return nil, err
	}
	if containers = slices.DeleteFunc(containers, func(c *container) bool { return c.sandboxName() != name }); len(containers) == 0 {
		return d.findRemoved(ctx, name)
	}
	return d.sandboxIn(slices.MinFunc(containers, func(a, b *container) int { return a.Created.Compare(b.Created) })), nil
}
