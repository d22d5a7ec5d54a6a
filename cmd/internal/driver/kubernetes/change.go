package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
)

// A draft is a pod that the sandbox's record does not yet name as its own.
type draft struct {
	*place
	// replaces is nil for a new sandbox.
	replaces *place
	// leaves is what its pod becomes. That is deleted if this is [sandbox.NoFormer].
	leaves sandbox.Former
	// releases end the leases of one that lasts for one command.
	releases []func()
}

// Prepare starts a pod, or the daemon of the former one.
func (d *Driver) Prepare(ctx context.Context, r sandbox.Record, from sandbox.Origin) (_ sandbox.Draft, err error) {
	d.isChosen.Store(true)
	if err := d.open(); err != nil {
		return nil, err
	} else if err := d.remember(); err != nil {
		return nil, err
	}
	next := &draft{place: &place{driver: d, stored: stored{Format: format, Name: r.Name, ID: r.ID, Created: r.Created, Spec: r.Spec, Kept: r.Kept}}}
	if next.replaces, _ = from.Replaces.(*place); next.replaces != nil {
		next.Kept = next.replaces.Kept
	}
	defer func() {
		if err != nil {
			ctx, cancel := sandbox.Regardless(ctx)
			defer cancel()
			err = errors.Join(err, next.Discard(ctx))
		}
	}()
	if from.IsFormer {
		err = next.revive(ctx)
	} else {
		err = next.launch(ctx, from)
	}
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q does not start: %w", r.Name, err)
	}
	return next, nil
}

func (d *draft) revive(ctx context.Context) (err error) {
	f := d.replaces.stored.Former
	d.Pod, d.Spec.Project, d.leaves = f.Pod, f.Project, f.Kind.Opposite()
	if d.found, err = d.driver.mark(ctx, d.Pod.Name); err != nil {
		return err
	}
	sandbox.Step(ctx, "marked")
	if err := d.inherit(ctx); err != nil {
		return err
	}
	return d.startDaemon(ctx, false)
}

func (d *draft) launch(ctx context.Context, from sandbox.Origin) (err error) {
	var recipe *preset.Preset
	if d.Spec.Image == "" {
		if recipe, err = preset.Load(d.Spec.Preset); err != nil {
			return err
		}
	}
	original, _ := from.CopyOf.(*place)
	earlier, isFresh := cmp.Or(original, d.replaces), original == nil && from.Checkpoint == ""
	if d.Pod, err = d.podAfter(ctx, earlier); err != nil {
		return err
	}
	if err := d.createPod(ctx, isFresh); err != nil {
		return err
	} else if err := d.settleCommands(ctx, recipe); err != nil {
		return err
	}
	switch {
	case original != nil:
		err = d.copyFrom(ctx, original, from.WithSteps)
	case from.Checkpoint != "":
		err = d.restore(ctx, from.Checkpoint, from.WithSteps)
	case d.replaces != nil:
		err = d.inherit(ctx)
	}
	if err != nil {
		return err
	}
	return d.startDaemon(ctx, isFresh)
}

// podAfter keeps the image of an earlier sandbox, if there is one, since its reference may name another by now.
func (d *draft) podAfter(ctx context.Context, earlier *place) (pod, error) {
	if earlier == nil {
		image, err := d.driver.imageOf(ctx, d.Spec)
		return d.driver.newPod(d.Name, image), err
	}
	next := d.driver.newPod(d.Name, earlier.Pod.Image)
	next.DiskBytes = max(next.DiskBytes, earlier.Pod.DiskBytes)
	return next, nil
}

// imageOf returns what the node is to pull.
func (d *Driver) imageOf(ctx context.Context, spec sandbox.Spec) (string, error) {
	if spec.Image == "" {
		return d.image, nil
	}
	reference, err := inRegistry(spec.Image)
	if err != nil || reference.Kind != store.Anonymous {
		return reference.Location, err
	}
	// A node pulls with its own logins, and has other pods' images. So it gets the digest that anyone can see.
	return reference.Pin(ctx)
}

// createPod returns once its containers run.
func (d *draft) createPod(ctx context.Context, isSeeded bool) error {
	asked := d.driver.manifest(d.Record(), d.Pod, isSeeded)
	marks, err := d.driver.marks()
	if err != nil {
		return err
	}
	for label, value := range marks {
		asked.Labels[label] = *value
	}
	// Cut short, the cluster could make it after the caller has tidied up.
	finishing, cancel := sandbox.Regardless(ctx)
	defer cancel()
	admitted, err := d.driver.api.Pods().Create(finishing, asked)
	if err != nil {
		return noRoom(err)
	}
	d.Pod.UID = admitted.UID
	sandbox.Step(ctx, "pod made")
	if err := checkAdmitted(asked, admitted); err != nil {
		return err
	} else if d.found, err = d.Pod.awaitStart(ctx); err != nil {
		return err
	}
	d.Pod.Image = pinned(d.Pod.Image, statusIn(d.found, sandboxName).ImageID)
	if d.Record().IsOnce() {
		for _, container := range []string{sandboxName, keeperName} {
			release, err := d.Pod.lease(ctx, container)
			if err != nil {
				return err
			}
			d.releases = append(d.releases, release)
		}
	}
	return nil
}

// pinned returns the node's name for an image, if that is a digest in the same repository, as it is not for one that was loaded from a file.
func pinned(image, id string) string {
	repository, _, hasDigest := strings.Cut(id, "@")
	if rest, isSame := strings.CutPrefix(image, repository); hasDigest && isSame && strings.HasPrefix(rest, ":") {
		return id
	}
	return image
}

// settleCommands finds out who runs commands, where, and with which variables. recipe is nil for an image.
func (d *draft) settleCommands(ctx context.Context, recipe *preset.Preset) (err error) {
	if d.Pod.Commands, err = d.Pod.survey(ctx, d.found); err != nil {
		return err
	}
	var imageUser string
	if recipe != nil {
		if imageUser, err = d.provision(ctx, recipe); err != nil {
			return err
		}
	}
	if user, subject := d.Spec.Account(imageUser); user != "" {
		if d.Pod.Account, err = d.Pod.accountOf(ctx, user); err != nil {
			return fmt.Errorf("%s is %q: %w", subject, user, err)
		}
	}
	return nil
}

// inherit takes the checkpoints of the sandbox that the draft replaces.
func (d *draft) inherit(ctx context.Context) error {
	old := d.replaces
	if !old.hasKeeper() {
		return nil
	}
	if d.stored.Checkpoints = slices.Clone(old.stored.Checkpoints); len(d.stored.Checkpoints) == 0 {
		return nil
	} else if err := old.Pod.copyTo(ctx, d.Pod, keeperCheckpoints); err != nil {
		return fmt.Errorf("copy its checkpoints: %w", err)
	}
	return nil
}

func (d *draft) restore(ctx context.Context, tag string, withSteps bool) error {
	if d.replaces.loss == "" {
		d.leaves = sandbox.RolledBackFrom
	} else if tag == d.replaces.rescue().Tag {
		// Straight from the old workspace, since the old keeper may have no room to save it.
		if err := d.inherit(ctx); err != nil {
			return err
		}
		return d.replaces.Pod.copyTo(ctx, d.Pod, sandbox.Workspace)
	} else if err := d.replaces.saveRescue(ctx); err != nil {
		return fmt.Errorf("its last workspace cannot be kept, so roll back to %q first: %w", d.replaces.rescue().Tag, err)
	}
	if err := d.inherit(ctx); err != nil {
		return err
	}
	i := slices.IndexFunc(d.stored.Checkpoints, func(c checkpoint) bool { return c.Tag == tag })
	if i < 0 {
		return errNoKeeper
	} else if err := d.Pod.run(ctx, keeperName, nil, nil, launch.PodRestore, d.stored.Checkpoints[i].path()); err != nil {
		return fmt.Errorf("restore the checkpoint %q: %w", tag, err)
	} else if !withSteps {
		return nil
	}
	old := d.replaces.Pod
	return old.holding(ctx, func() error { return old.copyTo(ctx, d.Pod, keeperHistory) })
}

func (d *draft) copyFrom(ctx context.Context, original *place, withSteps bool) error {
	err := original.Pod.holding(ctx, func() error {
		if err := original.Pod.copyTo(ctx, d.Pod, sandbox.Workspace); err != nil || !withSteps {
			return err
		}
		return original.Pod.copyTo(ctx, d.Pod, keeperHistory)
	})
	if err != nil {
		return fmt.Errorf("copy the sandbox %q: %w", original.Name, err)
	}
	d.stored.Checkpoints = []checkpoint{newCheckpoint(sandbox.ForkTag)}
	return d.Pod.save(ctx, d.stored.Checkpoints[0])
}

func (d *draft) Commit(ctx context.Context) (sandbox.Place, error) {
	commit := d.store
	if d.replaces != nil {
		commit = d.displace
	}
	if err := commit(ctx); err != nil {
		return nil, errors.Join(err, d.Discard(ctx))
	}
	sandbox.Step(ctx, "committed")
	if err := d.driver.tidy(ctx, d.Name); err != nil {
		sandbox.Warn(ctx, fmt.Sprintf("The next command will finish tidying the pods of %q: %v", d.Name, err))
	}
	return d.place, nil
}

// displace makes the record name the draft's pod.
func (d *draft) displace(ctx context.Context) error {
	old := *d.replaces
	if err := old.markAll(ctx); err != nil {
		return err
	}
	sandbox.Step(ctx, "old pod marked")
	err := old.update(ctx, func(s *stored) error {
		if len(s.Checkpoints) != len(d.replaces.stored.Checkpoints) {
			return d.errChanged()
		}
		if s.Former = nil; d.leaves != sandbox.NoFormer {
			s.Former = &former{Kind: d.leaves, Pod: s.Pod, Project: s.Spec.Project}
		}
		s.Spec, s.Pod, s.Stopped, s.Checkpoints = d.Spec, d.Pod, false, d.stored.Checkpoints
		return nil
	})
	d.stored, d.secret = old.stored, old.secret
	return err
}

func (d *draft) Discard(ctx context.Context) error {
	for _, release := range d.releases {
		defer release()
	}
	return d.driver.tidy(ctx, d.Name)
}
