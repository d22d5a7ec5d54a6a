package box

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckDelete says why this release cannot delete the sandbox, if so.
func (s *Sandbox) CheckDelete() error {
	if errors.Is(s.Err, errLaterFormat) {
		return s.Err
	}
	return nil
}

// Delete removes the sandbox and its checkpoints. If it fails, what is left is listed, and can be deleted again.
func (s *Sandbox) Delete(ctx context.Context) error {
	if err := s.CheckDelete(); err != nil {
		return err
	}
	if s.removed() != nil {
		return s.sweep(ctx)
	}
	containers, err := s.ownContainers(ctx)
	if err != nil {
		return err
	}
	checkpoints, err := s.Checkpoints(ctx)
	if err != nil {
		return err
	}
	// Only a container leads to the checkpoints, so they go first, but for one that it runs on.
	unused := slices.DeleteFunc(checkpoints, func(checkpoint Checkpoint) bool {
		return slices.ContainsFunc(containers, func(c *container) bool { return strings.HasSuffix(c.Config.Image, checkpoint.Image) })
	})
	if _, err := s.removeCheckpoints(ctx, unused); err != nil {
		return fmt.Errorf("%w\nThe sandbox %q is not deleted, though some of its checkpoints may be", err, s.Name)
	}
	ctx, cancel := regardless(ctx)
	defer cancel()
	if err := s.manager.remove(ctx, idsOf(containers)...); err != nil {
		return err
	}
	return s.sweep(ctx)
}

// removeCheckpoints stops at the first that stays, and returns its image.
func (s *Sandbox) removeCheckpoints(ctx context.Context, checkpoints []Checkpoint) (stays string, err error) {
	const tries = 5 // since another client's list may hold a checkpoint again
	for _, checkpoint := range slices.Backward(checkpoints) {
		for try := 1; ; try++ {
			// By name, so that the engine keeps the layers under a fork.
			if _, err = s.manager.engine.Run(ctx, "rmi", checkpoint.Image); err == nil {
				break
			} else if try == tries {
				return checkpoint.Image, err
			}
			_ = s.release(ctx) // the next rmi names a holder that stays
		}
	}
	return "", nil
}

// sweep removes the checkpoints of a sandbox that has no container. If one stays, a container that never runs keeps it listed.
func (s *Sandbox) sweep(ctx context.Context) error {
	checkpoints, err := s.Checkpoints(ctx)
	if err == nil {
		var stays string
		if stays, err = s.removeCheckpoints(ctx, checkpoints); err == nil {
			s.removeTrace()
			return s.release(ctx)
		}
		if s.markRemains(ctx, stays) == nil {
			return fmt.Errorf("%w\n%w", err, s.remainsError())
		}
	}
	return fmt.Errorf("%w\nThe sandbox %q is gone, but the images %s may be left: remove them with %s rmi", err, s.Name, s.checkpointRepository(), s.manager.engine.Name())
}

func (s *Sandbox) markRemains(ctx context.Context, image string) error {
	ctx, cancel := regardless(ctx) // the removal may have used up the time
	defer cancel()
	labels, err := s.labels()
	if err != nil {
		return err
	}
	arguments := []string{"--network=none"}
	for _, label := range append(labels, labelRemains+"=true") {
		arguments = append(arguments, "--label="+label)
	}
	_, err = s.manager.create(ctx, append(arguments, neverRunning(containerName(s.Name), image)...))
	return err
}

func (s *Sandbox) remainsError() error {
	return fmt.Errorf("only a checkpoint is left of the sandbox %q, which the engine would not remove: delete it again", s.Name)
}
