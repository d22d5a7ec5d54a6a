package review

import (
	"context"
	"errors"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/workspace"
)

// ApplyOptions say what to apply, and how.
type ApplyOptions struct {
	Selection
	// Markers goes on past conflicts. A text gets both versions between markers, and any other conflict is left for later.
	Markers bool
	// MaxBytes, unless it is zero, lowers the limit on what is taken from the sandbox.
	MaxBytes int64
	// Permit, unless it is nil, says why the project at this path may not be written, if so.
	Permit func(project string) error
}

// Applied tells what an apply did.
type Applied struct {
	Project string `json:"project"`
	// Files were written.
	Files []File `json:"files"`
	Held  []Held `json:"held,omitempty"`
	// Conflicts come with a [*ConflictError], unless Markers is set.
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Left
	// KeepsUndone says that the project keeps files from an earlier apply, of a step that has been undone since.
	KeepsUndone bool `json:"keeps_undone,omitempty"`
}

var errStep = errors.New("one step cannot be applied by itself: undo the later ones, or name its files")

// Apply merges the workspace's changes into the project, with what the user has done there since. It writes all or nothing,
// also if it is killed: the next call on that project finishes or reverses it. A conflict is a [*ConflictError].
func (r *Review) Apply(ctx context.Context, o ApplyOptions) (result Applied, _ error) {
	if o.Step != nil {
		return result, errStep
	}
	err := r.change(ctx, func(v *view, p *project, book *logbook) (err error) {
		if o.Permit != nil {
			if err := o.Permit(p.path); err != nil {
				return err
			}
		}
		if o.MaxBytes > 0 {
			v.contents.limit = min(v.contents.limit, o.MaxBytes)
		}
		result, err = v.apply(ctx, p, book, o)
		return err
	})
	return result, err
}

func (v *view) apply(ctx context.Context, p *project, book *logbook, o ApplyOptions) (Applied, error) {
	chosen, err := v.choose(ctx, o.Selection)
	if err != nil {
		return Applied{}, err
	}
	g, err := newGuard(ctx, v, chosen.filter, chosen.changes)
	if err != nil {
		return Applied{}, err
	}
	result := Applied{Project: p.path, Files: []File{}, Left: chosen.left, KeepsUndone: v.undone}
	var allowed []change
	for _, c := range chosen.changes {
		if hold := g.holds(c); hold != "" {
			result.Held = append(result.Held, Held{c.path, hold})
			if c.from != "" {
				result.Held = append(result.Held, Held{c.from, hold})
			}
			continue
		}
		c.after = asUsers(c.after)
		allowed = append(allowed, c)
	}
	m := &merger{
		target: projectTarget{p, v, g}, contents: v.contents, markers: o.Markers,
		inSource: func(path string) entry { return asUsers(v.at(path)) },
	}
	planned, err := m.merge(ctx, allowed)
	if err != nil {
		return Applied{}, err
	}
	if result.Conflicts = planned.conflicts(); result.Conflicts != nil && !o.Markers {
		return result, &ConflictError{result.Conflicts}
	}
	result.Files = planned.files()
	var taken []change
	for _, outcome := range planned.outcomes {
		if outcome.isTaken() {
			taken = append(taken, outcome.change)
		}
	}
	if taken == nil {
		return result, nil
	}
	j := journal{ID: newJournalID(), Time: time.Now(), Sandbox: v.name, Folder: v.folder, Word: wordOf(v.step)}
	if j.Application, err = v.newApplication(ctx, j.ID, taken); err != nil {
		return Applied{}, err
	} else if len(planned.writes) == 0 {
		return result, setApplication(v.folder, j.Word, j.ID, &j.Application)
	}
	return result, book.write(ctx, j, v.contents, planned.writes)
}

// newApplication stores the workspace's side of changes.
func (v *view) newApplication(ctx context.Context, id string, changes []change) (application, error) {
	entries, err := storeTree(ctx, string(v.folder), id, v.contents, changes)
	return application{ID: id, Step: v.step.GetNumber(), StepTime: v.step.GetTime().AsTime(), Entries: entries}, err
}

// asUsers gives an entry of the sandbox's the permissions that it has if it is new to the project.
func asUsers(e entry) entry {
	if e.Kind == regular || e.Kind == directory {
		e.Mode = e.Mode&^umask() | e.Mode&0o100 | 0o600
	}
	return e
}

// files returns those that the plan writes.
func (p plan) files() []File {
	files := []File{}
	for _, o := range p.outcomes {
		if len(o.writes) == 0 {
			continue
		}
		c := o.writes[len(o.writes)-1]
		if c.before = c.before.file(); len(o.writes) > 1 {
			c.from = o.writes[0].path
		}
		files = append(files, c.file())
	}
	return files
}

// A projectTarget without a view follows no rename.
type projectTarget struct {
	*project
	view  *view
	guard *guard
}

// additions leaves out what is guarded: a change must not follow a rename to there.
func (t projectTarget) additions(ctx context.Context) ([]change, error) {
	if t.view == nil {
		return nil, nil
	}
	found, err := t.view.scan(ctx, t.project, workspace.Options{LeaveIgnored: true})
	if err != nil {
		return nil, err
	}
	added := slices.DeleteFunc(found.changes, func(c change) bool { return c.before.exists() })
	g, err := newGuard(ctx, t.view, t.guard.filter, added)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(added, func(c change) bool { return g.holds(c) != "" }), nil
}
