//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// A place is a sandbox that was committed.
type place struct {
	record
	driver *Driver
	folder folder
	state  sandbox.State
	// err says why the record cannot be used. Only its Name and ID are then valid.
	err error
}

// load returns nil if the folder has no record. name is empty if it is not known.
func (d *Driver) load(f folder, name string) *place {
	r, err := readRecord(f.path(recordName))
	if isAbsent(err) {
		return nil
	}
	p := &place{record: r, driver: d, folder: f, state: sandbox.Stopped}
	if err == nil && d.folderOf(r.Name) != f {
		err = errors.New("it has the name of another")
	}
	if err == nil {
		if p.generation().isRunning() {
			p.state = sandbox.Running
		} else {
			p.generation().removeDeadCgroup()
		}
		return p
	}
	if name == "" {
		linked, _ := os.Readlink(f.path(nameName))
		name = cmp.Or(linked, r.Name, f.name)
	}
	p.record, p.state = record{Name: name, ID: r.ID}, sandbox.Unusable
	if errors.Is(err, sandbox.ErrLaterFormat) {
		p.err = fmt.Errorf("the sandbox %q %w", name, err)
	} else {
		p.err = fmt.Errorf("the sandbox %q can only be deleted, since its record %s is damaged: %w", name, f.path(recordName), err)
	}
	return p
}

func (p *place) generation() generation { return generation{p.folder, p.Generation} }

func (p *place) Record() sandbox.Record {
	if p.err != nil {
		return sandbox.Record{Name: p.Name, ID: p.ID, State: p.state, Err: p.err}
	}
	return p.generation().showLimits(p.public(p.state))
}

func (p *place) Dial(ctx context.Context) (*sandbox.Link, error) {
	return p.generation().dial(ctx, p.record)
}

func (p *place) Start(ctx context.Context) error {
	g := p.generation()
	if g.isRunning() {
		// One that has just been killed holds its lock a moment longer, and does not answer.
		if link, err := p.Dial(ctx); err == nil {
			link.Close()
			return nil
		} else if !errors.Is(err, errStopped) {
			return err
		}
	}
	if err := g.end(ctx); err != nil {
		return err
	}
	l, release, err := p.driver.launchingOf(p.record)
	if err != nil {
		return err
	}
	defer release()
	leash, err := g.start(ctx, l)
	if err != nil {
		return explainRefusal(err)
	}
	sandbox.Step(ctx, "started")
	leash.keep()
	p.state = sandbox.Running
	return nil
}

func (p *place) Stop(ctx context.Context) error {
	if err := p.generation().end(ctx); err != nil {
		return fmt.Errorf("stop the sandbox %q: %w", p.Name, err)
	}
	p.state = sandbox.Stopped
	return nil
}

func (p *place) Delete(ctx context.Context) (err error) {
	m := p.Mapping
	if p.err != nil {
		m, err = userns.Find()
	}
	if err == nil {
		err = p.unlist(ctx)
	}
	if err == nil {
		err = p.folder.remove(context.WithoutCancel(ctx), m)
	}
	return p.deleteError(err)
}

// Unlist implements sandbox.Unlister.
func (p *place) Unlist(ctx context.Context) error { return p.deleteError(p.unlist(ctx)) }

func (p *place) unlist(ctx context.Context) error {
	if err := p.folder.endAll(ctx); err != nil {
		return err
	}
	sandbox.Step(ctx, "stopped")
	if err := p.folder.mark(p.Name); err != nil {
		return err
	}
	sandbox.Step(ctx, "marked")
	if err := os.RemoveAll(p.folder.path(recordName)); err != nil {
		return err
	}
	sandbox.Step(ctx, "record removed")
	return nil
}

func (p *place) deleteError(err error) error {
	if err != nil {
		return fmt.Errorf("delete the sandbox %q: %w", p.Name, err)
	}
	return nil
}
