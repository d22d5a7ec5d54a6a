package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A view is the workspace at one step, beside its base. It costs what has changed since step 0, and not what there is.
type view struct {
	*Review
	contents *library
	step     *eipv1.Step
	base     base
	// common is the base's files, with what has been applied since.
	common tree
	// start is the workspace at step 0, and changed has what differs from that.
	start   tree
	changed map[string]entry
	// undone says that the project has files of a step that has been undone.
	undone bool
}

// look records what has changed in the sandbox. The caller closes the view.
func (r *Review) look(ctx context.Context) (_ *view, err error) {
	v := &view{Review: r, contents: newLibrary(r.remote, string(r.folder))}
	defer func() {
		if err != nil {
			v.close()
		}
	}()
	v.step, v.changed, err = r.sinceStart(ctx, nil)
	switch kind := wire.TypeOf(err); {
	case client.IsNoHistory(err), kind == eipv1.ErrorType_UNSUPPORTED, kind == eipv1.ErrorType_METHOD_NOT_FOUND:
		return nil, fmt.Errorf("the sandbox %q %w, since it keeps no steps", r.name, ErrNoBase)
	case err != nil:
		return nil, err
	}
	if v.base, err = loadBase(r.folder, wordOf(v.step)); err != nil {
		return nil, err
	}
	origin, err := v.loadStart(ctx)
	if err != nil {
		return nil, err
	}
	v.start.overlay, v.common.overlay = origin.Overlay, map[string]stored{}
	maps.Copy(v.common.overlay, v.base.Overlay)
	if v.start.index, err = openIndex(string(r.folder), origin.Index); err != nil {
		return nil, err
	}
	if v.common.index = v.start.index; v.base.Index != origin.Index {
		if v.common.index, err = openIndex(string(r.folder), v.base.Index); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (r *Review) noBase() error {
	return fmt.Errorf("the sandbox %q %w, since no project was copied into it", r.name, ErrNoBase)
}

func (v *view) close() {
	v.contents.close()
	if v.start.index.close(); v.common.index != v.start.index {
		v.common.index.close()
	}
}

func (r *Review) stepAt(ctx context.Context, number uint64) (*eipv1.Step, error) {
	return r.remote.changes(ctx, number, &number, func(*eipv1.EntryChange) error { return nil })
}

// sinceStart returns what differs from step 0 at a step, or now.
func (r *Review) sinceStart(ctx context.Context, to *uint64) (*eipv1.Step, map[string]entry, error) {
	changed := map[string]entry{}
	step, err := r.between(ctx, 0, to, func(c change) { changed[c.path] = c.after })
	return step, changed, err
}

// between is where what the sandbox says of its files is checked.
func (r *Review) between(ctx context.Context, from uint64, to *uint64, visit func(change)) (*eipv1.Step, error) {
	return r.remote.changes(ctx, from, to, func(unsafe *eipv1.EntryChange) error {
		name, isInside := strings.CutPrefix(string(unsafe.GetPath()), sandbox.Workspace+"/")
		if string(unsafe.GetPath()) == sandbox.Workspace {
			return nil
		}
		before, beforeIsValid := entryOf(unsafe.GetBefore())
		after, afterIsValid := entryOf(unsafe.GetAfter())
		if !isInside || !beforeIsValid || !afterIsValid || !isPlainPath(name) {
			return fmt.Errorf("the sandbox lists a change that cannot be, at %.256q", unsafe.GetPath())
		}
		if !isInDotGit(name) {
			visit(change{path: name, before: before, after: after})
		}
		return nil
	})
}

func entryOf(unsafe *eipv1.Entry) (_ entry, isValid bool) {
	mode := unsafe.GetMode() & 0o777
	switch unsafe.GetKind() {
	case eipv1.EntryKind_FILE:
		e := entry{Kind: regular, Mode: mode, Size: int64(unsafe.GetSize())}
		if copy(e.Sum[:], unsafe.GetSha256()) == 0 {
			return entry{Kind: unkept, Size: e.Size}, true
		}
		return e, len(unsafe.GetSha256()) == len(e.Sum) && unsafe.GetSize() <= math.MaxInt64
	case eipv1.EntryKind_SYMLINK:
		target := string(unsafe.GetTarget())
		return entry{Kind: symlink, Target: target}, target != "" && !strings.Contains(target, "\x00")
	case eipv1.EntryKind_DIRECTORY:
		return entry{Kind: directory, Mode: mode}, true
	case eipv1.EntryKind_OTHER:
		return entry{Kind: special}, true
	default:
		return entry{}, unsafe == nil
	}
}

// addApplications brings common up to what the project has been given.
//
// A file of a step that has since been undone is no longer the base. It is the user's by now, and its absence from
// the sandbox is no deletion.
func (v *view) addApplications(ctx context.Context) error {
	applications, err := loadApplications(v.folder, wordOf(v.step))
	if err != nil {
		return err
	}
	var steps []*eipv1.Step
	for _, a := range applications {
		if a.OfBase || a.Step == v.step.GetNumber() && a.StepTime.Equal(v.step.GetTime().AsTime()) {
			maps.Copy(v.common.overlay, a.Entries)
			continue
		}
		if steps == nil {
			if steps, err = v.remote.steps(ctx); err != nil {
				return err
			}
		}
		applied := a.findStep(steps)
		shared := lastKept(steps, applied)
		if shared == nil {
			continue
		} else if shared == applied {
			maps.Copy(v.common.overlay, a.Entries)
			continue
		}
		then, err := v.asOf(ctx, new(shared.GetNumber()))
		if err != nil {
			return err
		}
		for path, s := range a.Entries {
			if then.at(path).file().same(s.Entry) {
				v.common.overlay[path] = s
			} else {
				v.undone = true
			}
		}
	}
	return nil
}

// asOf returns the workspace at another step, or now. The result has no base, and is not closed.
func (v *view) asOf(ctx context.Context, number *uint64) (*view, error) {
	step, changed, err := v.sinceStart(ctx, number)
	return &view{Review: v.Review, contents: v.contents, step: step, start: v.start, changed: changed}, err
}

// findStep returns a's step, the one that it has been merged into, or nil.
func (a application) findStep(steps []*eipv1.Step) *eipv1.Step {
	for _, s := range steps {
		if s.GetNumber() == a.Step && s.GetTime().AsTime().Equal(a.StepTime) ||
			0 < s.GetFirstNumber() && s.GetFirstNumber() <= a.Step && a.Step < s.GetNumber() && s.GetTime().AsTime().After(a.StepTime) {
			return s
		}
	}
	return nil
}

// lastKept returns from, or its nearest ancestor that has not been undone, or nil.
func lastKept(steps []*eipv1.Step, from *eipv1.Step) *eipv1.Step {
	for _, s := range slices.Backward(steps) {
		if from.GetUndone() && s.GetNumber() == from.GetParent() {
			from = s
		}
	}
	if from.GetUndone() {
		return nil
	}
	return from
}

// at returns what the workspace has at path.
func (v *view) at(path string) entry {
	if e, has := v.changed[path]; has {
		return e
	}
	return v.contents.addStored(string(v.folder), v.start.find(path))
}

// inBase returns the file that the project and the workspace last shared at path.
func (v *view) inBase(path string) entry {
	return v.contents.addStored(string(v.folder), v.common.find(path)).file()
}

// changes returns how the workspace differs from the base, in the order of the paths.
func (v *view) changes() (changes []change) {
	paths := slices.Collect(maps.Keys(v.changed))
	if v.start.index == v.common.index {
		paths = slices.AppendSeq(slices.AppendSeq(paths, maps.Keys(v.start.overlay)), maps.Keys(v.common.overlay))
	} else {
		paths = slices.Concat(paths, v.start.paths(""), v.common.paths(""))
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if before, after := v.inBase(path), v.at(path); !before.same(after.file()) {
			changes = append(changes, change{path: path, before: before, after: after.file()})
		}
	}
	return changes
}

// ofStep returns what one step changed.
func (v *view) ofStep(ctx context.Context, number uint64) (changes []change, _ error) {
	step, err := v.stepAt(ctx, number)
	if refusal, ok := errors.AsType[*eipv1.Error](err); ok && wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return nil, errors.New(refusal.GetMessage()) // a whole sentence, to which its type adds nothing
	} else if err != nil || number == 0 {
		return nil, err
	}
	_, err = v.between(ctx, step.GetParent(), &number, func(c change) {
		if c.before, c.after = c.before.file(), c.after.file(); !c.before.same(c.after) {
			changes = append(changes, c)
		}
	})
	sortChanges(changes)
	return changes, err
}

// open returns a view of a sandbox that has a project, once no apply to that is half done. The caller closes it.
func (r *Review) open(ctx context.Context) (*view, error) {
	v, err := r.look(ctx)
	if err != nil {
		return nil, err
	}
	if v.base.Project == "" {
		err = r.noBase()
	} else if err = settle(ctx, v.base.Project); err == nil {
		err = v.addApplications(ctx)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// change runs work with the project's lock.
func (r *Review) change(ctx context.Context, work func(*view, *project, *logbook) error) error {
	v, err := r.look(ctx)
	if err != nil {
		return err
	}
	defer v.close()
	if v.base.Project == "" {
		return r.noBase()
	}
	book, err := openLogbook(ctx, v.base.Project)
	if err != nil {
		return err
	}
	defer book.close()
	if book.waited { // whoever had the lock may have moved the base
		if v, err = r.look(ctx); err != nil {
			return err
		}
		defer v.close()
		if v.base.Project != book.project {
			return fmt.Errorf("the sandbox %q was given another project meanwhile", r.name)
		}
	}
	p, err := openProject(v.base.Project, v.contents)
	if err != nil {
		return err
	}
	defer p.close()
	if err := v.addApplications(ctx); err != nil {
		return err
	}
	return work(v, p, book)
}
