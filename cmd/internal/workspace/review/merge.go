package review

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostnames"
)

// A target is the tree that a merge writes to. Nothing lies behind a link in it.
type target interface {
	find(path string) (entry, error)
	// findLike is find, with what the target cannot show taken from like.
	findLike(path string, like entry) (entry, error)
	// checkNames returns the names that the target cannot take, of those that writes make.
	checkNames(writes []change) (hostnames.Refusals, error)
	// within returns all that lies in a directory, at any depth.
	within(directory string) (map[string]entry, error)
	// additions returns the files that the base does not have, which are where a file may have been renamed to.
	additions(ctx context.Context) ([]change, error)
}

// A merger decides how one side's changes since the base go into the other side. It writes nothing.
type merger struct {
	target   target
	contents *library
	// inSource tells what the side that the changes come from has at a path, for the sake of its directories.
	inSource func(path string) entry
	// markers has a text that conflicts written with both versions.
	markers bool
}

// An outcome is what becomes of one change.
type outcome struct {
	change
	// writes go from what the target has to what it is to have. There are none if it has that already.
	writes []change
	// conflict is empty if there is none. Only one that is marked has writes.
	conflict Reason
	marked   bool
}

// isTaken reports whether the target has the change afterwards.
func (o *outcome) isTaken() bool { return o.conflict == "" || o.marked }

func (o *outcome) refuse(reason Reason) { o.conflict, o.marked, o.writes = reason, false, nil }

// A plan is the result of a merge.
type plan struct {
	outcomes []*outcome
	// writes are those of the outcomes and of their directories, in the order of their paths.
	writes []change
}

func (p plan) conflicts() (conflicts []Conflict) {
	for _, o := range p.outcomes {
		if o.conflict != "" {
			c := Conflict{o.path, o.conflict, o.marked}
			if o.marked {
				c.Path = o.writes[len(o.writes)-1].path
			}
			conflicts = append(conflicts, c)
		}
	}
	return conflicts
}

// merge takes changes whose renames have been paired.
func (m *merger) merge(ctx context.Context, changes []change) (p plan, _ error) {
	moved, err := m.targetRenames(ctx, changes)
	if err != nil {
		return p, err
	}
	for _, c := range changes {
		o := &outcome{change: c}
		if err := m.decide(ctx, o, moved[c.origin()]); err != nil {
			return p, err
		}
		p.outcomes = append(p.outcomes, o)
	}
	// A change that is refused leaves its file, which can be in the way of the next.
	for {
		planned := map[string]change{}
		for _, o := range p.outcomes {
			for _, w := range o.writes {
				planned[w.path] = w
			}
		}
		if refused, err := m.refuseBlocked(p.outcomes, planned); err != nil {
			return p, err
		} else if refused {
			continue
		}
		if p.writes, err = m.withDirectories(planned); err != nil {
			return p, err
		} else if refused, err := m.refuseNames(p); err != nil || !refused {
			return p, err
		}
	}
}

// targetRenames returns where the target has moved the files that the changes start from.
func (m *merger) targetRenames(ctx context.Context, changes []change) (map[string]string, error) {
	var missing []change
	// A path that the source has a file of its own at is no place to follow a rename to, unless it made the same rename.
	origins := map[string]string{}
	for _, c := range changes {
		origins[c.path] = c.origin()
		if e, err := m.target.find(c.origin()); err != nil {
			return nil, err
		} else if c.before.exists() && !e.isFile() {
			missing = append(missing, change{path: c.origin(), before: c.before})
		}
	}
	if missing == nil {
		return nil, nil
	}
	added, err := m.target.additions(ctx)
	if err != nil {
		return nil, err
	}
	paired, err := pairRenames(ctx, m.contents, append(missing, added...))
	moved := map[string]string{}
	for _, c := range paired {
		if origin, isChanged := origins[c.path]; c.from != "" && (!isChanged || origin == c.from) {
			moved[c.from] = c.path
		}
	}
	return moved, err
}

// decide takes the path that the target has moved the file to, if any.
func (m *merger) decide(ctx context.Context, o *outcome, movedTo string) error {
	place := o.origin()
	if movedTo != "" {
		place = movedTo
	}
	ours, err := m.target.findLike(place, cmp.Or(o.before, o.after))
	if err != nil {
		return err
	}
	destination, there := place, ours
	if o.from != "" && place != o.path {
		destination = o.path
		if there, err = m.target.findLike(destination, o.after); err != nil {
			return err
		}
	}
	switch {
	case !o.after.exists() && movedTo != "":
		o.refuse(RenamedAndDeleted)
	case !o.after.exists() && !ours.isFile():
	case !o.after.exists() && ours.same(o.before):
		o.writes = []change{{path: place, before: ours}}
	case !o.after.exists():
		o.refuse(ChangedAndDeleted)
	case movedTo != "" && o.after.Kind == symlink: // the guard has judged where it leads only from its own path
		o.refuse(BothChanged)
	case movedTo != "" && destination != place:
		o.refuse(BothRenamed)
	case o.before.exists() && !ours.isFile() && there.same(o.after):
	case o.from != "" && !ours.isFile():
		o.refuse(RenamedAndDeleted)
	case o.before.exists() && !ours.isFile():
		o.refuse(ChangedAndDeleted)
	case there.Kind == special:
		o.refuse(InTheWay)
	default:
		return m.combine(ctx, o, change{path: place, before: ours}, change{path: destination, before: there})
	}
	return nil
}

// combine merges the target's file at from with the source's, and puts the result at to.
func (m *merger) combine(ctx context.Context, o *outcome, from, to change) error {
	result, fate, err := m.mergeFile(ctx, o.before, from.before.file(), o.after)
	if err != nil {
		return err
	}
	if fate != merged {
		if o.refuse(BothChanged); !o.before.exists() {
			o.refuse(BothAdded)
		}
		if o.marked = fate == withMarkers && m.markers; !o.marked {
			return nil
		}
	}
	if from.path != to.path {
		if to.before.isFile() && !to.before.same(result) {
			o.refuse(BothAdded)
			return nil
		}
		o.writes = append(o.writes, from)
	}
	if to.after = result; !to.before.same(result) {
		o.writes = append(o.writes, to)
	} else if o.marked {
		o.refuse(o.conflict)
	}
	return nil
}

type fate int

const (
	merged fate = iota
	withMarkers
	unmergeable
)

// mergeFile takes a theirs that exists. The result has the permissions of ours, as far as it can.
func (m *merger) mergeFile(ctx context.Context, base, ours, theirs entry) (result entry, f fate, _ error) {
	switch {
	case ours.Kind != regular || theirs.Kind != regular || base.Kind == symlink && !ours.sameContent(theirs):
		if ours.same(base) {
			return theirs, merged, nil
		} else if ours.same(theirs) || theirs.same(base) {
			return ours, merged, nil
		}
		return ours, unmergeable, nil
	case ours.sameContent(base):
		result = theirs
	case theirs.sameContent(base), ours.sameContent(theirs):
		result = ours
	default:
		var texts [3][]string
		for i, e := range []entry{base, ours, theirs} {
			lines, isText, err := m.contents.text(ctx, e)
			if err != nil || !isText {
				return ours, unmergeable, err
			}
			texts[i] = lines
		}
		content, isClean := mergeLines(texts[0], texts[1], texts[2])
		if result = m.contents.addBytes(content); !isClean {
			f = withMarkers
		}
	}
	if result.Mode = ours.Mode; theirs.isExecutable() != base.isExecutable() {
		result = result.withExecutable(theirs.isExecutable())
	}
	return result, f, nil
}

// refuseBlocked refuses each outcome that writes below a file, or over a directory that keeps one.
func (m *merger) refuseBlocked(outcomes []*outcome, planned map[string]change) (refused bool, _ error) {
	for _, o := range outcomes {
		for _, w := range o.writes {
			if blocked, err := m.isBlocked(w, planned); err != nil {
				return false, err
			} else if blocked {
				o.refuse(InTheWay)
				refused = true
			}
		}
	}
	return refused, nil
}

func (m *merger) isBlocked(w change, planned map[string]change) (_ bool, err error) {
	if !w.after.exists() {
		return false, nil
	}
	neighbours := map[string]entry{}
	if w.before.Kind == directory {
		if neighbours, err = m.target.within(w.path); err != nil {
			return false, err
		}
	}
	for _, parent := range parentsOf(w.path) {
		if neighbours[parent], err = m.target.find(parent); err != nil {
			return false, err
		}
	}
	for path, e := range neighbours {
		if other, isPlanned := planned[path]; isPlanned {
			e = other.after
		}
		if e.exists() && e.Kind != directory {
			return true, nil
		}
	}
	return false, nil
}

// withDirectories adds the making of those that the writes need, and the removal of those that the source no longer has.
func (m *merger) withDirectories(planned map[string]change) ([]change, error) {
	files, needed := slices.Collect(maps.Values(planned)), map[string]bool{}
	for _, w := range files {
		if !w.after.exists() {
			continue
		}
		for _, parent := range parentsOf(w.path) {
			needed[parent] = true
		}
		if w.before.Kind == directory {
			inside, err := m.target.within(w.path)
			if err != nil {
				return nil, err
			}
			for path, e := range inside {
				planned[path] = change{path: path, before: e}
			}
		}
	}
	for _, w := range files {
		for _, parent := range parentsOf(w.path) {
			here, err := m.target.find(parent)
			if err != nil {
				return nil, err
			}
			_, isPlanned := planned[parent]
			switch source := m.inSource(parent); {
			case needed[parent] && here.Kind != directory && source.Kind == directory:
				planned[parent] = change{path: parent, before: here, after: source}
			case needed[parent] && here.Kind != directory:
				planned[parent] = change{path: parent, before: here, after: entry{Kind: directory, Mode: 0o777 &^ umask()}}
			case !needed[parent] && !isPlanned && here.Kind == directory && source.Kind != directory:
				planned[parent] = change{path: parent, before: here}
			}
		}
	}
	return slices.SortedFunc(maps.Values(planned), func(a, b change) int { return strings.Compare(a.path, b.path) }), nil
}

// clearsFirst reports whether what a write replaces has to be removed before it.
func (c change) clearsFirst() bool {
	return c.before.exists() && (!c.after.exists() || c.before.isFile() != c.after.isFile())
}
