package preset

import (
	"context"
	"io"

	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
)

// NativeOptions say how a preset's image is built with no container engine.
type NativeOptions struct {
	// Base is the reference of a Debian image. Empty is the one that image/Dockerfile names.
	Base string
	Pull store.Options
	// OneID says that commands will run as root, since there is no other account.
	OneID bool
	// Progress, if set, gets the build's output.
	Progress io.Writer
	// Build runs steps as root on an image, and writes the file system that they leave to result, as a tar stream.
	Build func(ctx context.Context, on *store.Image, steps func(*client.Session) error, result io.Writer) error
}

// NativeImage returns p's image, which it builds unless the store has it. The caller releases it.
func (p *Preset) NativeImage(ctx context.Context, s *store.Store, o NativeOptions) (*store.Image, error) {
	base, err := s.Get(ctx, Base(o.Base), o.Pull)
	if err != nil {
		return nil, p.BaseError(err)
	}
	defer base.Release()
	stages, err := p.Stages(base.ID, base.Config, o.OneID)
	if err != nil {
		return nil, err
	}
	return builder{o, s, base}.make(ctx, stages)
}

type builder struct {
	NativeOptions
	store *store.Store
	base  *store.Image
}

// make returns the image of the stages on the base. Only a build needs the images of the lower ones.
func (b builder) make(ctx context.Context, stages []Stage) (*store.Image, error) {
	if len(stages) == 0 {
		return b.store.ByID(b.base.ID)
	}
	last := stages[len(stages)-1]
	return b.store.Make(ctx, store.Recipe{
		Name: "preset " + last.ref, Inputs: []byte(last.Inputs), Config: last.Config, Base: b.base.ID,
		Build: func(result io.Writer) error {
			below, err := b.make(ctx, stages[:len(stages)-1])
			if err != nil {
				return err
			}
			defer below.Release()
			return last.Build(ctx, b.Progress, func(steps func(*client.Session) error) error { return b.Build(ctx, below, steps, result) })
		},
	})
}
