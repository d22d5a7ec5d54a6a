package container

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// A draft is a container whose name no lookup finds.
type draft struct {
	*place
	intent intent
	// replaces is nil unless the sandbox has a container already.
	replaces *place
	// leaves is what that container becomes. It is removed if this is [sandbox.NoFormer].
	leaves sandbox.Former
	// isRevived says that the draft is the former container.
	isRevived bool
	// isFresh says that it starts from an image, and not from a checkpoint.
	isFresh bool
	// dismissJanitor is nil unless it lasts for one command.
	dismissJanitor func()
}

// Prepare starts a container under a draft's name.
func (d *Driver) Prepare(ctx context.Context, r sandbox.Record, from sandbox.Origin) (_ sandbox.Draft, err error) {
	if err := d.find(); err != nil {
		return nil, err
	}
	next := &draft{place: &place{record: r, driver: d}, isFresh: from.Checkpoint == "" && from.CopyOf == nil && !from.IsFormer}
	if from.Checkpoint != "" {
		next.leaves = sandbox.RolledBackFrom
	}
	if old, ok := from.Replaces.(*place); ok {
		if next.format = old.format; old.State != sandbox.Removed {
			next.replaces = old
		}
	}
	if r.IsOnce() {
		if next.dismissJanitor, err = d.engine.RemoveOnKill(next.draftPrefix()); err != nil {
			return nil, err
		}
	}
	next.intent = next.announce(ctx, from.Replaces == nil)
	defer func() {
		if err != nil {
			ctx, cancel := sandbox.Regardless(ctx)
			defer cancel()
			err = errors.Join(err, next.Discard(ctx))
		}
	}()
	if from.IsFormer {
		return next, next.revive(ctx)
	}
	start, err := next.originOf(ctx, from)
	if err != nil {
		return nil, err
	}
	sandbox.Step(ctx, "image ready")
	return next, next.launch(ctx, start)
}

// originOf also settles the root.
func (d *draft) originOf(ctx context.Context, from sandbox.Origin) (start origin, err error) {
	// A preset's image may have a daemon of its own, as for an engine of another architecture.
	var noDaemon error
	if start.daemon, noDaemon = d.driver.findDaemon(ctx); noDaemon != nil && d.Image != "" {
		return start, noDaemon
	}
	original, isFork := from.CopyOf.(*place)
	if earlier := cmp.Or(original, d.replaces); from.WithSteps && earlier != nil {
		start.steps = earlier.container
	}
	switch {
	case isFork:
		d.root, start.image, start.keeper = original.root, d.checkpointImage(sandbox.ForkTag), original.container
		_, err = d.commit(ctx, original.container, sandbox.ForkTag)
	case d.isFresh && d.Image != "":
		if d.root, err = d.freshRoot(ctx); err == nil {
			start.image = d.root.Image
		}
	case d.isFresh:
		start.image, err = d.presetImage(ctx, noDaemon == nil)
	case d.Image != "":
		start.image = d.checkpointImage(from.Checkpoint)
		d.root, err = d.driver.rootOf(ctx, start.image)
	case d.replaces != nil && d.replaces.NeedsGateway() == d.NeedsGateway():
		start.image, start.keeper = d.checkpointImage(from.Checkpoint), d.replaces.container
	default:
		// Its trusted files went with its container, or lack the roots of a gateway.
		if start.image = d.checkpointImage(from.Checkpoint); noDaemon != nil || d.NeedsGateway() {
			start.trusted, err = d.presetImage(ctx, noDaemon == nil)
		}
	}
	return start, err
}

// presetImage needs no clone to have built a13n-sandbox:local, if a daemon is brought in.
func (p *place) presetImage(ctx context.Context, hasDaemon bool) (string, error) {
	recipe, err := preset.Load(p.Preset)
	if err != nil {
		return "", err
	}
	d := p.driver
	options := preset.Options{Base: d.config.Image, BuildNetwork: d.config.BuildNetwork, Progress: sandbox.ObserverOf(ctx).Build}
	if d.config.Image == userconfig.DefaultImage && hasDaemon {
		options.Debian = func(public string) (string, error) { return d.fetch(ctx, cmp.Or(d.config.BaseImage, public)) }
	}
	image, err := recipe.Image(ctx, d.engine, options)
	if err != nil {
		return "", err
	}
	return p.forHome(ctx, image)
}

// Dial also tries a new home mount. A checkpoint of an earlier release may have another account, and must open all the same.
func (d *draft) Dial(ctx context.Context) (*sandbox.Link, error) {
	link, err := d.place.Dial(ctx)
	if err == nil && d.isFresh && d.Home != sandbox.HomeNone {
		link.Checks = append(link.Checks, d.checkReadable)
	}
	if err == nil && d.Image == "" && d.Once != nil && d.Once.User != "" {
		link.Checks = append(link.Checks, d.giveWorkspace)
	}
	return link, err
}

func (d *draft) Commit(ctx context.Context) (sandbox.Place, error) {
	var err error
	if !d.intent.Transient {
		err = d.displace(ctx)
	}
	if err == nil {
		err = d.driver.rename(ctx, d.container, containerName(d.Name))
	}
	if err != nil {
		return nil, errors.Join(err, d.Discard(ctx))
	}
	if d.replaces == nil && !d.isFresh {
		d.driver.protect(ctx, d.place)
	} else if d.readTrace() == nil && d.replaces == nil {
		d.writeTrace(ctx, nil)
	}
	d.intent.withdraw()
	return d.place, nil
}

// displace frees the sandbox's name. Of two containers whose names start with it, the older stands for the sandbox.
func (d *draft) displace(ctx context.Context) error {
	// Meanwhile, since each command of an engine's takes tens of milliseconds.
	dropFormer := sync.OnceValue(func() error { return d.dropFormer(ctx) })
	go func() { _ = dropFormer() }()
	kept, err := d.stopOwn(ctx)
	if err = errors.Join(err, dropFormer()); err != nil || kept == "" {
		return err
	}
	return d.driver.rename(ctx, kept, d.formerName(d.leaves))
}

// stopOwn lets the draft stand next for the sandbox, and ends its containers. It returns the one that it keeps, if any.
func (d *draft) stopOwn(ctx context.Context) (kept string, _ error) {
	own, err := d.ownContainers(ctx)
	if len(own) == 0 {
		return "", err
	}
	doomed := idsOf(own)
	if d.leaves != sandbox.NoFormer {
		kept, doomed = doomed[0], doomed[1:]
		err = d.driver.halt(ctx, kept)
	}
	if err == nil && d.isRevived {
		// An engine with no bridge cannot rename a container that runs for the second time. It starts again on use.
		err, d.State = d.driver.halt(ctx, d.container), sandbox.Stopped
	}
	if err == nil {
		err = d.driver.rename(ctx, d.container, containerName(d.Name)+".next-"+sandbox.RandomWord())
	}
	if err == nil && len(doomed) > 0 {
		err = d.driver.remove(ctx, doomed...)
		sandbox.Step(ctx, "old container removed")
	}
	return kept, err
}

func (d *Driver) rename(ctx context.Context, container, name string) error {
	_, err := d.engine.Run(ctx, "rename", container, name)
	sandbox.Step(ctx, "renamed")
	return err
}

func (d *draft) Discard(ctx context.Context) error {
	if d.dismissJanitor != nil {
		defer d.dismissJanitor()
	}
	return d.driver.tidy(ctx, d.intent)
}

// ownContainers are the sandbox's, and any that an interrupted replacement left, oldest first.
func (p *place) ownContainers(ctx context.Context) ([]*container, error) {
	containers, err := described[container](ctx, p.driver, "container", "--all", "--filter", "name="+containerName(p.Name))
	// By name too: damaged sandboxes may have one identity, or none.
	containers = slices.DeleteFunc(containers, func(c *container) bool { return c.sandboxName() != p.Name || c.Config.Labels[labelID] != p.ID })
	slices.SortFunc(containers, func(a, b *container) int { return a.Created.Compare(b.Created) })
	return containers, err
}

func idsOf(containers []*container) []string {
	ids := make([]string, len(containers))
	for i, c := range containers {
		ids[i] = c.ID
	}
	return ids
}
