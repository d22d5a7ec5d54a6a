package container

import (
	"context"
	"errors"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// The container that a rollback replaces is stopped and renamed. Its name is a holder's, so it goes when the holders do.

func (p *place) formerPrefix() string { return p.holderName("former.") }

func (p *place) formerName(kind sandbox.Former) string { return p.formerPrefix() + string(kind) }

// formers returns the names of such containers, of which there is at most one.
func (p *place) formers(ctx context.Context) ([]string, error) {
	names, err := p.driver.engine.Run(ctx, "container", "ls", "--all", "--format={{.Names}}", "--filter=name="+p.formerPrefix())
	return slices.DeleteFunc(strings.Fields(names), func(name string) bool { return !strings.HasPrefix(name, p.formerPrefix()) }), err
}

func (p *place) Former(ctx context.Context) (sandbox.Former, error) {
	names, err := p.formers(ctx)
	if len(names) == 0 {
		return sandbox.NoFormer, err
	}
	return sandbox.Former(strings.TrimPrefix(names[0], p.formerPrefix())), nil
}

// revive starts the former container under the name that it has, which no lookup finds.
func (d *draft) revive(ctx context.Context) error {
	kind, err := d.Former(ctx)
	if err != nil {
		return err
	} else if kind == sandbox.NoFormer {
		return errors.New("the files from before the rollback are gone")
	}
	former, err := d.driver.inspect(ctx, d.formerName(kind))
	if err != nil {
		return err
	}
	revived := d.driver.sandboxIn(former)
	if revived.Err != nil {
		return revived.Err
	}
	d.place, d.leaves, d.isRevived = revived, kind.Opposite(), true
	return d.Start(ctx)
}

// halt ends containers at once, and keeps them.
func (d *Driver) halt(ctx context.Context, containers ...string) error {
	_, err := d.engine.Run(ctx, append([]string{"stop", "-t", "0"}, containers...)...)
	return err
}

// haltFormers ends one that was revived and not committed.
func (p *place) haltFormers(ctx context.Context) error {
	names, err := p.formers(ctx)
	if len(names) == 0 {
		return err
	}
	return p.driver.halt(ctx, names...)
}

// dropFormer removes the one that there is, unless it is the draft.
func (d *draft) dropFormer(ctx context.Context) error {
	if d.isRevived {
		return nil
	}
	names, err := d.formers(ctx)
	if len(names) == 0 {
		return err
	}
	return d.driver.remove(ctx, names...)
}
