package box

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/preset"
)

// Create makes a sandbox and starts it. If it fails, it leaves nothing but the preset's image.
func (m *Manager) Create(ctx context.Context, name string, spec Spec) (*Sandbox, error) {
	s, err := m.newSandbox(ctx, name, spec)
	if err != nil {
		return nil, err
	}
	image, err := s.presetImage(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.applyDefaults(ctx); err != nil {
		return nil, err
	}
	if s, err = s.launch(ctx, containerName(name), origin{image: image}); err != nil {
		return nil, err
	}
	s.writeTrace(ctx, nil)
	return s, nil
}

// newSandbox checks all that can be checked before anything is made.
func (m *Manager) newSandbox(ctx context.Context, name string, spec Spec) (_ *Sandbox, err error) {
	s := &Sandbox{Name: name, ID: "sandbox-" + randomWord(), Created: time.Now().UTC().Truncate(time.Second), manager: m}
	if s.Spec, err = spec.Settle(); err != nil {
		return nil, err
	}
	if err := m.CheckFree(ctx, name); err != nil {
		return nil, err
	}
	return s, s.CheckSecrets()
}

func randomWord() string { return strings.ToLower(rand.Text()[:16]) }

// presetImage also turns the preset into a reference that holds in any directory.
func (s *Sandbox) presetImage(ctx context.Context) (string, error) {
	recipe, err := preset.Load(s.Preset)
	if err != nil {
		return "", err
	}
	s.Preset = recipe.Ref()
	m := s.manager
	image, err := recipe.Image(ctx, m.engine, preset.Options{Base: m.config.Image, BuildNetwork: m.config.BuildNetwork, Progress: m.progress})
	if err != nil {
		return "", err
	}
	return s.forHome(ctx, image)
}

// Reset makes the sandbox anew from its preset, and keeps its checkpoints. If it fails, the sandbox is as it was.
func (s *Sandbox) Reset(ctx context.Context) error {
	if err := s.CheckSecrets(); err != nil {
		return err
	}
	image, err := s.presetImage(ctx)
	if err != nil {
		return err
	}
	return s.replace(ctx, origin{image: image})
}

// replace gives up the old container only when a new one has answered.
func (s *Sandbox) replace(ctx context.Context, from origin) error {
	old, err := s.ownContainers(ctx)
	if err != nil {
		return err
	}
	next, err := s.launch(ctx, containerName(s.Name)+".next-"+randomWord(), from)
	if err != nil {
		return fmt.Errorf("%w\nThe sandbox %q is as it was", err, s.Name)
	}
	ctx, cancel := regardless(ctx)
	defer cancel()
	if err := s.manager.remove(ctx, idsOf(old)...); err != nil {
		return err
	}
	*s = *next
	_, err = s.manager.engine.Run(ctx, "rename", s.container, containerName(s.Name))
	return err
}

// revive gives a removed sandbox a container again. The daemon that it had went with the old one.
func (s *Sandbox) revive(ctx context.Context, image string) error {
	trusted, err := s.presetImage(ctx)
	if err != nil {
		return err
	}
	next, err := s.launch(ctx, containerName(s.Name), origin{image: image, trusted: trusted})
	if err != nil {
		return err
	}
	*s = *next
	return nil
}

// ownContainers are the sandbox's, and any that an interrupted replacement left.
func (s *Sandbox) ownContainers(ctx context.Context) ([]*container, error) {
	containers, err := s.manager.containers(ctx)
	// By name too: damaged sandboxes may have one identity, or none.
	containers = slices.DeleteFunc(containers, func(c *container) bool { return c.sandboxName() != s.Name || c.Config.Labels[labelID] != s.ID })
	if err == nil && len(containers) == 0 {
		err = fmt.Errorf("%w named %q any more", ErrNotFound, s.Name)
	}
	return containers, err
}

func idsOf(containers []*container) []string {
	ids := make([]string, len(containers))
	for i, c := range containers {
		ids[i] = c.ID
	}
	return ids
}

// Fork makes a sandbox of the same Spec and files, with its own identity and one checkpoint, "fork".
func (s *Sandbox) Fork(ctx context.Context, name string) (*Sandbox, error) {
	spec := s.Spec
	spec.MadeBy = "" // whoever forks it is no agent
	twin, err := s.manager.newSandbox(ctx, name, spec)
	if err != nil {
		return nil, err
	}
	start, err := twin.commit(ctx, s.container, "fork")
	var started *Sandbox
	if err == nil {
		started, err = twin.launch(ctx, containerName(name), origin{image: start.Image, keeper: s.container})
	}
	if err != nil {
		ctx, cancel := regardless(ctx)
		defer cancel()
		return nil, errors.Join(err, twin.sweep(ctx))
	}
	started.writeTrace(ctx, []Checkpoint{start})
	return started, nil
}
