package fleet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// maxCachedSteps are kept of all builds. The oldest go.
	maxCachedSteps = 64
	// baseImage is what the SDKs start from unless they are told otherwise.
	baseImage = "e2bdev/base"
	// buildUser runs a build's steps until one says otherwise.
	buildUser = "user"
)

// A workshop is a Build at work, in a sandbox of its own.
type workshop struct {
	*Build
	fleet  *Fleet
	recipe Recipe
	from   source
	// digests has, for each step, that of all which leads up to its end.
	digests []string

	box      *sandbox.Sandbox
	link     *Link
	defaults Defaults
}

func (f *Fleet) newWorkshop(b *Build, recipe Recipe) (w *workshop, err error) {
	w = &workshop{Build: b, fleet: f, recipe: recipe}
	switch {
	case len(recipe.Steps) > maxSteps:
		return nil, Refusal("a build has at most %d steps", maxSteps)
	case recipe.Image != "" && recipe.Template != "":
		return nil, Refusal("a build starts from an image or from a template: choose one")
	case recipe.Image == "" || strings.TrimSuffix(recipe.Image, ":latest") == baseImage:
		w.from, err = f.resolve(b.Owner, cmp.Or(recipe.Template, "base"))
	default:
		w.from, err = f.resolveImage(recipe.Image)
	}
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]string{w.from.spec.Image, w.from.spec.Preset, w.from.copyOf}) // a hash cannot fail
	for i, step := range recipe.Steps {
		if err := f.checkStep(b.Owner, step); err != nil {
			return nil, Refusal("step %d: %v", i+1, err)
		}
		_ = json.NewEncoder(digest).Encode(step)
		w.digests = append(w.digests, fmt.Sprintf("%x", digest.Sum(nil)))
	}
	return w, nil
}

// resume returns the source that has the most steps done, and how many.
func (w *workshop) resume() (_ source, done int) {
	usable := len(w.recipe.Steps)
	if forced := slices.IndexFunc(w.recipe.Steps, func(s Step) bool { return s.Force }); w.recipe.Force {
		usable = 0
	} else if forced >= 0 {
		usable = forced
	}
	for done := usable; done > 0; done-- {
		if cached := w.fleet.snapshotsWhere(func(s *Snapshot) bool { return s.Owner == w.Owner && s.Steps == w.digests[done-1] }); cached != nil {
			from := w.from
			from.copyOf, from.defaults = cached[0].ID, cached[0].Defaults
			return from, done
		}
	}
	return w.from, 0
}

func (w *workshop) enter(step string) { w.update(func(p *Progress) { p.Step = step }) }

func (w *workshop) build(ctx context.Context) (err error) {
	from, done := w.resume()
	spec := from.spec
	spec.MemoryBytes, spec.Millicores = cmp.Or(w.MemoryBytes, spec.MemoryBytes), cmp.Or(w.Millicores, spec.Millicores)
	spec.Expires = time.Now().UTC().Add(maxBuildTime)
	if err := w.fleet.applyNetwork(&spec, Network{}); err != nil {
		return err
	}
	w.log("FROM " + cmp.Or(w.recipe.Image, w.recipe.Template, "base"))
	if w.box, err = w.fleet.start(ctx, w.Owner, spec, from.copyOf); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		err = errors.Join(err, w.box.Delete(ctx))
	}()
	connection, err := w.box.Connect(ctx, sandbox.Use{Commands: true})
	if err != nil {
		return err
	}
	defer connection.Close()
	if w.link, w.defaults = (&Link{Connection: connection, Context: ctx}), from.defaults; from.copyOf == "" {
		if err := w.prepare(ctx); err != nil {
			return err
		}
	}
	for i, step := range w.recipe.Steps {
		w.enter(strconv.Itoa(i + 1))
		if words := step.Kind + " " + step.summary(); i < done {
			w.log("CACHED " + words)
		} else {
			w.log(words)
			if err := cmp.Or(w.take(ctx, step), context.Cause(ctx)); err != nil {
				return err
			} else if step.Kind == "RUN" {
				w.cache(ctx, w.digests[i])
			}
		}
	}
	w.enter("finalize")
	return w.finish(ctx)
}

// cache keeps the files as they are now for later builds, which can do without.
func (w *workshop) cache(ctx context.Context, digest string) {
	f := w.fleet
	made, err := f.save(ctx, w.box.Name, w.box.Spec, Snapshot{Owner: w.Owner, Steps: digest, Defaults: w.defaults})
	if err == nil {
		kept := tally{}
		for _, old := range f.snapshotsWhere(func(s *Snapshot) bool { return s.Steps != "" }) {
			isReplaced := old.Owner == w.Owner && old.Steps == digest && old.ID != made.ID
			if isReplaced || f.checkRoom(old.Owner, kept, maxCachedSteps, "cached steps") != nil {
				err = errors.Join(err, f.discard(ctx, old.ID))
			} else {
				kept[old.Owner]++
			}
		}
	}
	if err != nil {
		f.Failed(fmt.Errorf("a build's step is not cached: %w", err))
	}
}

// finish saves the template before its start command has changed anything, and names it once that has worked.
func (w *workshop) finish(ctx context.Context) error {
	if err := w.writeStartScript(ctx); err != nil {
		return err
	}
	trial, err := w.fleet.start(ctx, w.Owner, w.box.Spec, w.box.Name)
	if err != nil {
		return err
	}
	connection, err := trial.Connect(ctx, sandbox.Use{Commands: true})
	if err == nil {
		err = boot(ctx, &Link{Connection: connection, Context: ctx}, trial.Name, w.defaults)
		connection.Close()
	}
	if err := errors.Join(err, trial.Delete(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	_, err = w.fleet.save(ctx, w.box.Name, w.box.Spec, Snapshot{Owner: w.Owner, Names: w.Names, Build: w.ID, Defaults: w.defaults})
	return err
}
