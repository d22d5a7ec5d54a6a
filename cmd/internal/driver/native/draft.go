//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// A draft is a generation that no record names yet.
type draft struct {
	record
	driver *Driver
	folder folder
	// replaces is nil unless the folder has a record already.
	replaces *place

	// leash is valid once Prepare has succeeded.
	leash leash
	// releases let go of its image, which a prune leaves until then.
	releases []func()
}

// Prepare implements sandbox.Driver.
func (d *Driver) Prepare(ctx context.Context, public sandbox.Record, from sandbox.Origin) (_ sandbox.Draft, err error) {
	if d.noData != nil {
		return nil, d.noData
	}
	next := &draft{
		record: record{Format: format, Name: public.Name, ID: public.ID, Created: public.Created, Spec: public.Spec},
		driver: d, folder: d.folderOf(public.Name),
	}
	next.replaces, _ = from.Replaces.(*place)
	original, _ := from.CopyOf.(*place)
	if earlier := cmp.Or(next.replaces, original); earlier != nil {
		next.Mapping, next.Root = earlier.Mapping, earlier.Root
	} else if next.Mapping, err = userns.Find(); err != nil {
		return nil, err
	} else if public.Image == sandbox.HostImage {
		next.Mapping = next.Mapping.WithoutRange() // it has one account
	}
	if err := next.folder.mark(next.Name); err != nil {
		return nil, err
	}
	sandbox.Step(ctx, "marked")
	defer func() {
		if err != nil {
			ctx, cancel := sandbox.Regardless(ctx)
			defer cancel()
			err = errors.Join(explainRefusal(err), next.remove(ctx))
		}
	}()
	if err := next.fill(ctx, from, original); err != nil {
		return nil, err
	}
	if err := next.start(ctx); err != nil {
		return nil, err
	}
	sandbox.Step(ctx, "started")
	return next, nil
}

// fill makes the generation, from a checkpoint of the sandbox that it replaces, from the original, or else anew.
func (d *draft) fill(ctx context.Context, from sandbox.Origin, original *place) error {
	if d.replaces != nil {
		d.Checkpoints = d.replaces.record.Checkpoints
	} else if err := d.folder.create(d.Name, d.Mapping); err != nil {
		return err
	}
	if from.IsFormer {
		return d.revive()
	}
	g, err := d.folder.newGeneration(d.Mapping)
	if err != nil {
		return err
	}
	d.Generation = g.name
	sandbox.Step(ctx, "generation made")
	switch tag := from.Checkpoint; {
	case original != nil:
		err = d.copyFrom(ctx, original, from.WithSteps)
	case tag != "":
		i := slices.IndexFunc(d.Checkpoints, func(c checkpoint) bool { return c.Tag == tag })
		if i < 0 {
			return fmt.Errorf("the sandbox %q has no checkpoint %q", d.Name, tag)
		}
		d.Former = d.replaces.asFormer(sandbox.RolledBackFrom)
		err = d.restore(ctx, d.Checkpoints[i], from.WithSteps)
	default:
		err = d.chooseRoot(ctx)
	}
	if err == nil {
		sandbox.Step(ctx, "filled")
	}
	return err
}

// start writes the next record while the daemon starts, so that Commit has only to rename it.
func (d *draft) start(ctx context.Context) error {
	l, release, err := d.driver.launchingOf(d.record)
	if err != nil {
		return err
	}
	d.releases = append(d.releases, release)
	written := make(chan error, 1)
	go func() { written <- d.writeRecord() }()
	d.leash, err = d.generation().start(ctx, l)
	if writeErr := <-written; writeErr != nil && err == nil {
		d.leash.close()
		return writeErr
	}
	return err
}

func (d *draft) writeRecord() error {
	if d.isOnce() {
		return nil
	}
	if err := d.write(d.folder.path(nextRecordName)); err != nil || d.replaces != nil {
		return err
	}
	return cmp.Or(syncDirectory(d.folder.parent()), syncDirectory(d.folder.data))
}

func (d *draft) generation() generation { return generation{d.folder, d.Generation} }

func (d *draft) Record() sandbox.Record { return d.generation().showLimits(d.public(sandbox.Running)) }

func (d *draft) Dial(ctx context.Context) (*sandbox.Link, error) {
	return d.generation().dial(ctx, d.record)
}

func (d *draft) Commit(ctx context.Context) (sandbox.Place, error) {
	if d.replaces != nil {
		// First, or a kill would leave processes running that no command shows.
		if err := d.replaces.Stop(ctx); err != nil {
			return nil, errors.Join(err, d.Discard(ctx))
		}
		sandbox.Step(ctx, "stopped")
	}
	isDone, err := d.folder.adopt()
	if !isDone {
		return nil, errors.Join(err, d.Discard(ctx))
	}
	sandbox.Step(ctx, "committed")
	d.leash.keep()
	d.release()
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q was changed, and the disk may not have that: %w", d.Name, err)
	}
	sandbox.Step(ctx, "kept")
	_ = d.folder.tidy(ctx) // what it leaves is a Leftover
	return &place{record: d.record, driver: d.driver, folder: d.folder, state: sandbox.Running}, nil
}

func (d *draft) Discard(ctx context.Context) error {
	// Last: a daemon that exits by itself would wait for its overlay's sync.
	defer d.leash.close()
	return d.remove(ctx)
}

func (d *draft) remove(ctx context.Context) error {
	defer d.release()
	return d.folder.tidy(ctx)
}

func (d *draft) release() {
	for _, release := range d.releases {
		release()
	}
	d.releases = nil
}
