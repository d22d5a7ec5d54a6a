package box

import (
	"context"
	"slices"
	"strings"
)

// A holder is a container that never runs. One for each checkpoint keeps `docker image prune --all` from taking it.
// Others last for a moment of a launch, to have files copied from or to them.
const holderPrefix = "a13n-hold-"

// neverRunning returns the arguments of a container that can be made of any checkpoint, and can start from none.
func neverRunning(name, image string) []string {
	return []string{"--name=" + name, "--entrypoint=/dev/null", "--workdir=/", image}
}

func (s *Sandbox) holderName(of string) string { return holderPrefix + engineName(s.ID) + "-" + of }

func (s *Sandbox) checkpointHolder(tag string) string { return s.holderName(engineName(tag)) }

// hold succeeds if another client has just made the same holder.
func (s *Sandbox) hold(ctx context.Context, tag string) error {
	_, err := s.manager.create(context.WithoutCancel(ctx), neverRunning(s.checkpointHolder(tag), s.checkpointImage(tag)))
	if err != nil && strings.Contains(err.Error(), "is already in use") { // the words of Docker and of Podman
		return nil
	}
	return err
}

// borrow makes a holder of an image, and returns its ID and the function that removes it.
func (s *Sandbox) borrow(ctx context.Context, image string, flags ...string) (id string, remove func(), _ error) {
	made, err := s.manager.create(context.WithoutCancel(ctx), append(flags, neverRunning(s.holderName(randomWord()), image)...))
	if err != nil {
		return "", nil, err
	}
	return made.ID, func() {
		ctx, cancel := regardless(ctx)
		defer cancel()
		_ = s.manager.remove(ctx, made.ID) // Delete removes one that stays
	}, nil
}

// holders returns the names of those of all sandboxes.
func (m *Manager) holders(ctx context.Context) ([]string, error) {
	names, err := m.engine.Run(ctx, "container", "ls", "--all", "--format={{.Names}}", "--filter=name="+holderPrefix)
	return strings.Fields(names), err
}

// release removes the sandbox's holders.
func (s *Sandbox) release(ctx context.Context) error {
	names, err := s.manager.holders(ctx)
	if names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, s.holderName("")) }); len(names) == 0 {
		return err
	}
	return s.manager.remove(ctx, names...)
}

// protect holds the checkpoints that have no holder, as after `docker container prune` or from an earlier release, and
// brings each sandbox's trace up to date. Nothing that the user asked for depends on it, so it fails silently.
func (m *Manager) protect(ctx context.Context, sandboxes ...*Sandbox) {
	sandboxes = slices.DeleteFunc(slices.Clone(sandboxes), func(s *Sandbox) bool { return s.Err != nil && s.removed() == nil })
	if len(sandboxes) == 0 {
		return
	}
	holders, err := m.holders(ctx)
	if err != nil {
		return
	}
	listed, err := m.engine.Run(ctx, "image", "ls", "--format={{.Repository}}:{{.Tag}}", "--filter=label="+labelID)
	if err != nil {
		return
	}
	for _, s := range sandboxes {
		known := s.readTrace()
		if known != nil && strings.Count(listed, s.checkpointRepository()+":") == len(known.Checkpoints) && s.holdsAll(holders, known.Checkpoints) {
			continue
		}
		checkpoints, err := s.Checkpoints(ctx)
		if err != nil {
			continue
		}
		for _, checkpoint := range checkpoints {
			if !slices.Contains(holders, s.checkpointHolder(checkpoint.Tag)) {
				_ = s.hold(ctx, checkpoint.Tag) // the next use tries again
			}
		}
		s.writeTrace(ctx, checkpoints)
	}
}

// protectIfNeeded is for every command's path: it asks the engine nothing about a sandbox that has no checkpoint.
func (s *Sandbox) protectIfNeeded(ctx context.Context) {
	if known := s.readTrace(); known != nil {
		if len(known.Checkpoints) == 0 {
			return
		}
		if holders, err := s.manager.holders(ctx); err != nil || s.holdsAll(holders, known.Checkpoints) {
			return
		}
	}
	s.manager.protect(ctx, s)
}

func (s *Sandbox) holdsAll(holders, tags []string) bool {
	return !slices.ContainsFunc(tags, func(tag string) bool { return !slices.Contains(holders, s.checkpointHolder(tag)) })
}
