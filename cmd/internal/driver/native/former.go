//go:build linux

package native

import (
	"context"
	"errors"

	"a13n-sandbox/cmd/internal/sandbox"
)

// A former is the generation that a rollback, or its reversal, has replaced. It is only stopped.
type former struct {
	Kind       sandbox.Former `json:"kind"`
	Generation string         `json:"generation"`
	Root       root           `json:"root"`
	Project    string         `json:"project,omitempty"`
}

func (r record) asFormer(kind sandbox.Former) *former {
	return &former{Kind: kind, Generation: r.Generation, Root: r.Root, Project: r.Spec.Project}
}

func (p *place) Former(context.Context) (sandbox.Former, error) {
	if p.record.Former == nil {
		return sandbox.NoFormer, nil
	}
	return p.record.Former.Kind, nil
}

// revive makes the former generation the draft's.
func (d *draft) revive() error {
	f := d.replaces.record.Former
	if f == nil {
		return errors.New("the files from before the rollback are gone")
	}
	d.Generation, d.Root, d.Spec.Project, d.Former = f.Generation, f.Root, f.Project, d.replaces.asFormer(f.Kind.Opposite())
	return nil
}
