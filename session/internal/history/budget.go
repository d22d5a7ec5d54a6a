package history

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
)

const (
	defaultBudget = 2 << 30
	// recordBytes are charged for each step and each of its changes, so that the budget bounds the daemon's memory too.
	recordBytes = 1 << 10
)

// displaced returns the most that c can add to the bytes counted against the budget.
func displaced(c change) int64 {
	if c.before.isKept() {
		return recordBytes + c.before.size
	}
	return recordBytes
}

// A usage counts the bytes that merging every step could free.
type usage struct {
	weight int64
	// lasting are the contents of the start, the pinned steps and the current step, which no merge frees.
	lasting map[digest]bool
	// uses counts, for each other content, the changes that lead to it.
	uses map[digest]int
}

func (t *timeline) weigh() *usage {
	s := &usage{lasting: map[digest]bool{}, uses: map[digest]int{}}
	start := t.steps[0]
	last := func(c change) {
		if c.after.isKept() {
			s.lasting[c.after.sum] = true
		}
	}
	for _, c := range start.changes {
		last(c)
	}
	// Merging every step would still leave one change for each path that differs from the start.
	for _, c := range t.addRoute(changeSet{}, start, t.current) {
		last(c)
		s.weight -= recordBytes
	}
	for _, p := range t.pins {
		for _, c := range t.addRoute(changeSet{}, start, t.find(p.step)) {
			last(c)
		}
	}
	for _, later := range t.steps[1:] {
		s.weight += later.ownBytes()
		for _, c := range later.changes {
			s.count(c, 1)
		}
	}
	return s
}

func (s *step) ownBytes() int64 { return recordBytes + int64(len(s.label)) }

// count adds a change, or with a delta of -1 takes it off.
func (s *usage) count(c change, delta int) {
	s.weight += int64(delta) * recordBytes
	if !c.after.isKept() || s.lasting[c.after.sum] {
		return
	}
	before := s.uses[c.after.sum]
	if s.uses[c.after.sum] += delta; before == 0 || before+delta == 0 {
		s.weight += int64(delta) * c.after.size
	}
}

// thinned returns t with its oldest steps merged into their children, or dropped if they have none, until at most goal bytes
// count against the budget. It keeps the start, the pinned steps, the current step and those that one undo or redo reaches.
func (t *timeline) thinned(goal int64) (_ timeline, weight int64) {
	stays := map[uint64]bool{0: true, t.current.number: true, t.current.parent: true}
	for _, p := range t.pins {
		stays[p.step] = true
	}
	if len(t.redo) > 0 {
		stays[t.redo[len(t.redo)-1]] = true
	}
	m := merger{usage: t.weigh(), children: map[uint64][]*step{}, merged: map[*step]changeSet{}}
	thin := *t
	thin.steps = nil
	for _, original := range t.steps {
		s := new(*original)
		if thin.steps = append(thin.steps, s); s.number != 0 {
			m.children[s.parent] = append(m.children[s.parent], s)
		}
	}
	// A step with several children can be removed only after all but one of them, so repeat until nothing changes.
	for count := 0; count != len(thin.steps); {
		count = len(thin.steps)
		thin.steps = slices.DeleteFunc(thin.steps, func(s *step) bool {
			if m.weight <= goal || stays[s.number] || len(m.children[s.number]) > 1 {
				return false
			}
			m.remove(s)
			return true
		})
	}
	for s, changes := range m.merged {
		s.changes, s.summary = changes.sorted(), nil
	}
	thin.current = thin.find(t.current.number)
	return thin, m.weight
}

type merger struct {
	*usage
	children map[uint64][]*step
	// merged has the changes of each step that others have been merged into.
	merged map[*step]changeSet
}

// takeChanges returns those of s, for the caller to change.
func (m merger) takeChanges(s *step) changeSet {
	changes := m.merged[s]
	if delete(m.merged, s); changes == nil {
		changes = make(changeSet, len(s.changes))
		for _, c := range s.changes {
			changes[c.path] = c
		}
	}
	return changes
}

// remove takes out a step that has at most one child.
func (m merger) remove(s *step) {
	changes := m.takeChanges(s)
	m.weight -= s.ownBytes()
	m.children[s.parent] = append(slices.DeleteFunc(m.children[s.parent], func(sibling *step) bool { return sibling == s }), m.children[s.number]...)
	if len(m.children[s.number]) == 0 {
		for _, c := range changes {
			m.count(c, -1)
		}
		return
	}
	child := m.children[s.number][0]
	for at, c := range m.takeChanges(child) {
		if earlier, found := changes[at]; found {
			m.count(earlier, -1)
		}
		changes.add(c)
		if _, isLeft := changes[at]; !isLeft {
			m.count(c, -1)
		}
	}
	m.merged[child] = changes
	child.parent, child.first, child.hosts = s.parent, s.first, addHosts(slices.Clone(s.hosts), child.hosts...)
}

// trim shrinks the history to three quarters of its budget, so that it is
// not needed again soon, and frees the contents that no step refers to.
func (h *History) trim() error {
	thin, weight := h.thinned(h.budget / 4 * 3)
	needed := map[digest]bool{}
	need := func(entries ...*entry) {
		for _, e := range entries {
			if e.isKept() {
				needed[e.sum] = true
			}
		}
	}
	records := []record{&h.settings}
	for _, s := range thin.steps {
		records = append(records, s)
		for _, c := range s.changes {
			need(c.before, c.after)
		}
	}
	for _, c := range h.files.pending {
		need(c.before)
	}
	h.files.walk(func(_ *directory, _ string, n *node) { need(n.entry) })
	kept, err := h.contents.repack(needed)
	if err != nil {
		return err
	}
	// Sync the new journal before load removes the old packs, or a power cut could lose contents that had long been on disk.
	if err := h.journal.replace(append(records, &inventory{kept}, thin.position(), &h.traffic), (*os.File).Sync); err != nil {
		return err
	}
	h.timeline, h.moving, h.spent = thin, nil, weight
	h.files.rewriteProofs()
	return h.contents.load(kept)
}

// repack copies the needed contents out of each pack that is at least a quarter unused, and returns where they all lie.
// It removes no pack: load does that.
func (c *contents) repack(needed map[digest]bool) ([]storedContent, error) {
	c.closeShared()
	defer c.closeShared()
	sizes, err := c.packSizes()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	kept := slices.DeleteFunc(slices.Collect(maps.Values(c.index)), func(content storedContent) bool { return !needed[content.sum] })
	c.mu.Unlock()
	slices.SortFunc(kept, func(a, b storedContent) int {
		return cmp.Or(cmp.Compare(a.pack, b.pack), cmp.Compare(a.offset, b.offset))
	})
	used := map[packID]int64{}
	for _, content := range kept {
		used[content.pack] += content.size
	}
	var data bytes.Buffer
	for i, content := range kept {
		if data.Reset(); used[content.pack] > sizes[content.pack]/4*3 || c.copyTo(context.Background(), &data, content.sum) != nil {
			continue
		}
		moved, err := c.appendShared(content.sum, data.Bytes())
		if err != nil {
			break // on a full disk, the wholly unused packs are still freed
		}
		kept[i] = moved
	}
	if c.shared != nil {
		err = c.shared.Sync()
	}
	return kept, err
}
