package container

import (
	"context"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/sandbox"
)

// Delete removes the container first. From then on, its intent makes the checkpoints a [sandbox.Leftover].
func (p *place) Delete(ctx context.Context) error {
	containers, err := p.ownContainers(ctx)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // many checkpoints take longer than Regardless allows
	if p.ID != "" {
		defer p.announce(ctx, true).withdraw()
		sandbox.Step(ctx, "announced")
	}
	if len(containers) > 0 {
		if err := p.driver.remove(ctx, idsOf(containers)...); err != nil {
			return err
		}
		sandbox.Step(ctx, "container removed")
	}
	return p.sweep(ctx)
}

// removeCheckpoints stops at the first that stays, and returns its image.
func (p *place) removeCheckpoints(ctx context.Context, checkpoints []sandbox.Checkpoint) (stays string, err error) {
	const tries = 5 // since another client's list may hold a checkpoint again
	for _, checkpoint := range slices.Backward(checkpoints) {
		for try := 1; ; try++ {
			// By name, so that the engine keeps the layers under a fork.
			if _, err = p.driver.engine.Run(ctx, "rmi", checkpoint.Image); err == nil {
				break
			} else if try == tries {
				return checkpoint.Image, err
			}
			_ = p.release(ctx) // the next rmi names a holder that stays
		}
	}
	return "", nil
}

// sweep removes the checkpoints of a sandbox that has no container. If one stays, a container that never runs keeps it listed.
func (p *place) sweep(ctx context.Context) error {
	checkpoints, err := p.Checkpoints(ctx)
	if err == nil {
		var stays string
		if stays, err = p.removeCheckpoints(ctx, checkpoints); err == nil {
			sandbox.Step(ctx, "checkpoints removed")
			p.removeTrace()
			return p.release(ctx)
		}
		if p.markRemains(ctx, stays) == nil {
			return fmt.Errorf("%w\n%w", err, p.remainsError())
		}
	}
	return fmt.Errorf("%w\nThe sandbox %q is gone, but the images %s may be left: remove them with %s rmi", err, p.Name, p.checkpointRepository(), p.driver.engine.Name())
}

func (p *place) markRemains(ctx context.Context, image string) error {
	ctx, cancel := sandbox.Regardless(ctx) // the removal may have used up the time
	defer cancel()
	labels, err := p.labels()
	if err != nil {
		return err
	}
	arguments := []string{"--network=none"}
	for _, label := range append(labels, labelRemains+"=true") {
		arguments = append(arguments, "--label="+label)
	}
	_, err = p.driver.create(ctx, append(arguments, neverRunning(containerName(p.Name), image)...))
	return err
}

func (p *place) remainsError() error {
	return fmt.Errorf("only a checkpoint is left of the sandbox %q, which the engine would not remove: delete it again", p.Name)
}
