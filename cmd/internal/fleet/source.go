package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
)

// A source is what a new sandbox starts from.
type source struct {
	spec sandbox.Spec
	// copyOf, unless it is empty, names the sandbox whose files it gets.
	copyOf string
	// changes says that copyOf is in use, so that a copy cannot be made ahead.
	changes  bool
	defaults Defaults
}

// furnish gives a new sandbox what its source lacks.
func (from source) furnish(ctx context.Context, connection *sandbox.Connection) error {
	if from.copyOf == "" && from.spec.Image != "" {
		return keepPath(ctx, connection)
	}
	return nil
}

func (f *Fleet) newSource() source {
	from := source{spec: f.Spec}
	from.spec.MadeBy, from.spec.Labels = MadeBy, map[string]string{markLabel: f.Mark}
	return from
}

func (f *Fleet) sourceOf(s *Snapshot) source {
	from := f.newSource()
	from.spec.Image, from.spec.Preset, from.copyOf, from.defaults = s.Spec.Image, s.Spec.Preset, s.ID, s.Defaults
	// The operator may have lowered a limit since.
	lower := func(own, ceiling uint64) uint64 { return min(cmp.Or(own, ceiling), cmp.Or(ceiling, own)) }
	from.spec.MemoryBytes, from.spec.Millicores = lower(s.Spec.MemoryBytes, f.Spec.MemoryBytes), lower(s.Spec.Millicores, f.Spec.Millicores)
	return from
}

// resolve takes a template for one of the owner's snapshots, a preset, or else a registry's image. It never names anything of this machine's.
func (f *Fleet) resolve(owner, template string) (source, error) {
	if s := f.FindSnapshot(owner, template); s != nil {
		return f.sourceOf(s), nil
	}
	name := strings.TrimSuffix(template, ":"+DefaultTag)
	if i := slices.IndexFunc(f.Ceiling.Presets, func(preset string) bool { return presetName(preset) == name }); i >= 0 {
		from := f.newSource()
		from.spec.Preset = f.Ceiling.Presets[i]
		return from, nil
	}
	// A bare word is a template that is missing more often than it is an image.
	if !strings.ContainsAny(name, ":/@") || name != template || f.Snapshots(owner, template) != nil {
		return source{}, fmt.Errorf("%w: it is no preset, build or snapshot, and an image needs its tag, as in python:3.13", errNoTemplate(template))
	}
	return f.resolveImage(template)
}

func (f *Fleet) resolveImage(text string) (source, error) {
	from := f.newSource()
	reference, err := store.Parse(text)
	if err != nil {
		return from, fmt.Errorf("%w, and is no image's name", errNoTemplate(text))
	} else if reference.Kind != store.Registry {
		return from, Refusal("the image %.128q names something on the server's machine: give one in a registry", text)
	}
	// A registry may follow such a path out of the part that the operator has named.
	repository, _, _ := strings.Cut(reference.Location, "@")
	if slices.ContainsFunc(strings.Split(repository, "/"), func(part string) bool { return strings.Trim(part, ".") == "" || strings.HasPrefix(part, "..") }) {
		return from, Refusal("the image %.128q has a part that is empty or begins with dots", text)
	}
	isNamed, err := f.AllowsImage(reference.String())
	if !isNamed {
		reference.Kind = store.Anonymous
	}
	from.spec.Image = reference.String()
	return from, err
}

// presetName returns the template's name for a preset, which is built in or a file.
func presetName(preset string) string {
	return strings.TrimSuffix(preset[strings.LastIndexByte(preset, '/')+1:], ".toml")
}

// HasPreset reports whether template names one.
func (f *Fleet) HasPreset(template string) bool {
	return slices.ContainsFunc(f.Ceiling.Presets, func(preset string) bool { return Tagged(presetName(preset)) == Tagged(template) })
}
