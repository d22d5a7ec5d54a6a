package container

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	intentFormat = 1
	draftPrefix  = "a13n-draft-"
)

// An intent is a file that lasts as long as a change, by which the next command finds what a killed one has left.
// It is not in the engine, which other users share, whose locks we cannot see.
type intent struct {
	Format int    `json:"format"`
	Engine string `json:"engine"`
	Name   string `json:"name"`
	ID     string `json:"id"`
	// Transient says that the sandbox's checkpoints go too, unless it has a container.
	Transient bool `json:"transient"`
}

func intentDirectory() (string, error) {
	state, err := hostpath.State()
	return filepath.Join(state, "changes"), err
}

func (i intent) path() (string, error) {
	directory, err := intentDirectory()
	return filepath.Join(directory, sandbox.SafeName(i.ID)), err
}

// announce fails silently: without the file a change still works, and only a kill leaves something behind.
func (p *place) announce(ctx context.Context, transient bool) intent {
	i := intent{Format: intentFormat, Name: p.Name, ID: p.ID, Transient: transient}
	info, err := p.driver.engine.Info(ctx)
	if path, pathErr := i.path(); err == nil && pathErr == nil {
		i.Engine = info.Identity
		writeJSON(path, i)
	}
	return i
}

func (i intent) withdraw() {
	if path, err := i.path(); err == nil {
		_ = os.Remove(path) // a later tidy finds nothing to do
	}
}

func readIntent(path string) (i intent, ok bool) {
	text, err := os.ReadFile(path)
	return i, err == nil && json.Unmarshal(text, &i) == nil && i.Format == intentFormat
}

// isBeingDeleted reports whether what is left of the sandbox is only a [sandbox.Leftover].
func (p *place) isBeingDeleted() bool {
	path, _ := intent{ID: p.ID}.path() // without one, there is no file
	i, ok := readIntent(path)
	return ok && i.Transient
}

// Leftovers asks the engine nothing unless a change is under way or was killed.
func (d *Driver) Leftovers(ctx context.Context) (leftovers []sandbox.Leftover, _ error) {
	directory, err := intentDirectory()
	if err != nil || d.find() != nil {
		return nil, nil
	}
	entries, _ := os.ReadDir(directory) // it is missing until the first change
	for _, entry := range entries {
		if i, ok := readIntent(filepath.Join(directory, entry.Name())); ok {
			if info, err := d.engine.Info(ctx); err != nil {
				return nil, err
			} else if info.Identity == i.Engine {
				leftovers = append(leftovers, sandbox.Leftover{Name: i.Name, Remove: func(ctx context.Context) error { return d.tidy(ctx, i) }})
			}
		}
	}
	return leftovers, nil
}

func (p *place) draftName() string { return p.draftPrefix() + sandbox.RandomWord() }

func (p *place) draftPrefix() string { return draftPrefix + sandbox.SafeName(p.ID) + "-" }

// tidy removes all that a change has made and not committed, and finishes one that is past its point of no return.
func (d *Driver) tidy(ctx context.Context, i intent) error {
	p := &place{record: record{Name: i.Name, ID: i.ID}, driver: d}
	listed, err := d.engine.Run(ctx, "container", "ls", "--all", "--quiet", "--filter=name="+p.draftPrefix())
	if err != nil {
		return err
	}
	own, err := p.ownContainers(ctx)
	if err != nil {
		return err
	}
	if surplus := append(strings.Fields(listed), idsOf(own[min(1, len(own)):])...); len(surplus) > 0 {
		if err := d.remove(ctx, surplus...); err != nil {
			return err
		}
	}
	if !i.Transient {
		if err := p.haltFormers(ctx); err != nil {
			return err
		}
	}
	if len(own) == 0 && i.Transient {
		err = p.sweep(ctx)
	} else if len(own) > 0 && strings.TrimPrefix(own[0].Name, "/") != containerName(p.Name) {
		_, err = d.engine.Run(ctx, "rename", own[0].ID, containerName(p.Name))
	}
	if err == nil {
		i.withdraw()
	}
	return err
}
