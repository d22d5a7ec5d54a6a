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
	// runner is nil unless the generation is filled from a checkpoint.
	runner *userns.Runner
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
	fill, err := next.lay(ctx, from, original)
	if err != nil {
		return nil, err
	}
	if err := next.start(ctx, fill); err != nil {
		return nil, err
	}
	sandbox.Step(ctx, "started")
	return next, nil
}

// lay makes the generation, from a checkpoint of the sandbox that it replaces, from the original, or else anew.
// It returns the work, if any, that is left to fill it.
func (d *draft) lay(ctx context.Context, from sandbox.Origin, original *place) (fill func() error, _ error) {
	if d.replaces != nil {
		d.Checkpoints = d.replaces.record.Checkpoints
	} else if err := d.folder.create(d.Name, d.Mapping); err != nil {
		return nil, err
	}
	if from.IsFormer {
		return nil, d.revive()
	}
	g, err := d.folder.newGeneration(d.Mapping)
	if err != nil {
		return nil, err
	}
	d.Generation = g.name
	sandbox.Step(ctx, "generation made")
	switch tag := from.Checkpoint; {
	case original != nil:
		fill = d.copyFrom(ctx, original, from.WithSteps)
	case tag != "":
		i := slices.IndexFunc(d.Checkpoints, func(c checkpoint) bool { return c.Tag == tag })
		if i < 0 {
			return nil, fmt.Errorf("the sandbox %q has no checkpoint %q", d.Name, tag)
		}
		fill = d.rollBackTo(d.Checkpoints[i], from.WithSteps)
	default:
		return nil, d.chooseRoot(ctx)
	}
	d.runner, err = d.folder.startRunner(ctx, d.Mapping)
	return fill, err
}

// start writes the next record while the daemon starts, so that Commit has only to rename it.
func (d *draft) start(ctx context.Context, fill func() error) error {
	l, release, err := d.driver.launchingOf(d.record)
	if err != nil {
		return err
	}
	d.releases, l.fill = append(d.releases, release), fill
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
	defer d.release()
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q was changed, and the disk may not have that: %w", d.Name, err)
	}
	sandbox.Step(ctx, "kept")
	d.removeOldFormer(ctx)
	_ = d.folder.tidy(ctx) // what it leaves is a Leftover
	return &place{record: d.record, driver: d.driver, folder: d.folder, state: sandbox.Running}, nil
}

// removeOldFormer uses the runner of a rollback, which spares tidy the start of another.
func (d *draft) removeOldFormer(ctx context.Context) {
	if d.runner == nil || d.replaces == nil || d.replaces.record.Former == nil {
		return
	}
	if g := (generation{d.folder, d.replaces.record.Former.Generation}); g.end(ctx) == nil {
		_ = d.runner.RemoveAll(g.forJob()) // tidy tries again
	}
}

func (d *draft) Discard(ctx context.Context) error {
	// Last: a daemon that exits by itself would wait for its overlay's sync.
	defer d.leash.close()
	return d.remove(ctx)
}

func (d *draft) remove(ctx context.Context) error {
	defer d.release()
	d.closeRunner()
	return d.folder.tidy(ctx)
}

func (d *draft) closeRunner() {
	if d.runner != nil {
		_ = d.runner.Close() // each of its jobs has answered or failed
	}
}

func (d *draft) release() {
	d.closeRunner()
	for _, release := range d.releases {
		release()
	}
	d.releases = nil
}
