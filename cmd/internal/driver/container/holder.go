package container

import (
	"context"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// A holder is a container that never runs. One for each checkpoint keeps `docker image prune --all` from taking it.
const holderPrefix = "a13n-hold-"

// neverRunning returns the arguments of a container that can be made of any checkpoint, and can start from none.
func neverRunning(name, image string) []string {
	return []string{"--name=" + name, "--entrypoint=/dev/null", "--user=0:0", "--workdir=/", image}
}

func (p *place) holderName(of string) string { return holderPrefix + sandbox.SafeName(p.ID) + "-" + of }

func (p *place) checkpointHolder(tag string) string { return p.holderName(sandbox.SafeName(tag)) }

// hold succeeds if another client has just made the same holder.
func (p *place) hold(ctx context.Context, tag string) error {
	_, err := p.driver.create(context.WithoutCancel(ctx), neverRunning(p.checkpointHolder(tag), p.checkpointImage(tag)))
	if err != nil && strings.Contains(err.Error(), "is already in use") { // the words of Docker and of Podman
		return nil
	}
	return err
}

// borrow makes a container that never runs, to have files copied from or to it. It returns its ID and the function that removes it.
func (p *place) borrow(ctx context.Context, image string, flags ...string) (id string, remove func(), _ error) {
	made, err := p.driver.create(context.WithoutCancel(ctx), append(flags, neverRunning(p.draftName(), image)...))
	if err != nil {
		return "", nil, err
	}
	return made.ID, func() {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		_ = p.driver.remove(ctx, made.ID) // tidy removes one that stays
	}, nil
}

// holders returns the names of those of all sandboxes.
func (d *Driver) holders(ctx context.Context) ([]string, error) {
	names, err := d.engine.Run(ctx, "container", "ls", "--all", "--format={{.Names}}", "--filter=name="+holderPrefix)
	return strings.Fields(names), err
}

// release removes the sandbox's holders.
func (p *place) release(ctx context.Context) error {
	names, err := p.driver.holders(ctx)
	if names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, p.holderName("")) }); len(names) == 0 {
		return err
	}
	return p.driver.remove(ctx, names...)
}

// protect holds the checkpoints that have no holder, as after `docker container prune` or from an earlier release, and
// brings each sandbox's trace up to date. Nothing that the user asked for depends on it, so it fails silently.
func (d *Driver) protect(ctx context.Context, sandboxes ...*place) {
	sandboxes = slices.DeleteFunc(slices.Clone(sandboxes), func(p *place) bool { return p.Err != nil && p.State != sandbox.Removed })
	if len(sandboxes) == 0 {
		return
	}
	holders, err := d.holders(ctx)
	if err != nil {
		return
	}
	listed, err := d.engine.Run(ctx, "image", "ls", "--format={{.Repository}}:{{.Tag}}", "--filter=label="+labelID)
	if err != nil {
		return
	}
	for _, p := range sandboxes {
		known := p.readTrace()
		if known != nil && strings.Count(listed, p.checkpointRepository()+":") == len(known.Checkpoints) && p.holdsAll(holders, known.Checkpoints) {
			continue
		}
		checkpoints, err := p.Checkpoints(ctx)
		if err != nil {
			continue
		}
		for _, checkpoint := range checkpoints {
			if !slices.Contains(holders, p.checkpointHolder(checkpoint.Tag)) {
				_ = p.hold(ctx, checkpoint.Tag) // the next use tries again
			}
		}
		p.writeTrace(ctx, sandbox.Tags(checkpoints))
	}
}

// protectIfNeeded is for every command's path: it asks the engine nothing about a sandbox that has no checkpoint.
func (p *place) protectIfNeeded(ctx context.Context) {
	if known := p.readTrace(); known != nil {
		if len(known.Checkpoints) == 0 {
			return
		}
		if holders, err := p.driver.holders(ctx); err != nil || p.holdsAll(holders, known.Checkpoints) {
			return
		}
	}
	p.driver.protect(ctx, p)
}

func (p *place) holdsAll(holders, tags []string) bool {
	return !slices.ContainsFunc(tags, func(tag string) bool { return !slices.Contains(holders, p.checkpointHolder(tag)) })
}
