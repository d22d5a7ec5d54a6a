package history

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// sampleSize is how many of a step's changes are listed with it.
const sampleSize = 8

// A step is one state of the files.
type step struct {
	// first is below number if other steps were merged into this one. parent means nothing for step 0.
	number, first, parent uint64
	unixNano              int64
	caption
	hosts []host
	// changes lead from the parent's state, in the order of their paths. Those of step 0 lead from the image alone.
	changes []change

	// summary is nil until it is first asked for.
	summary *summary
}

type host struct {
	name      string
	isAllowed bool
}

// A timeline is a tree of steps.
type timeline struct {
	// steps are in the order of their numbers, and so each comes after its parent.
	steps   []*step
	current *step
	// next is the number that the next step gets.
	next uint64
	// redo has the steps that moves started from, the latest last. Some of them may be gone.
	redo []uint64
	pins []pin
	// excused has the differences from the current step that the last move could not remove.
	// They make no step by themselves, or each undo would first record them and then only undo that new step.
	excused changeSet
}

// from returns the steps of this number and above.
func (t *timeline) from(number uint64) []*step {
	i, _ := slices.BinarySearchFunc(t.steps, number, func(s *step, number uint64) int { return cmp.Compare(s.number, number) })
	return t.steps[i:]
}

func (t *timeline) find(number uint64) *step {
	if later := t.from(number); len(later) > 0 && later[0].number == number {
		return later[0]
	}
	return nil
}

// ancestry returns the steps that lead to last, with that one, from the start on.
func (t *timeline) ancestry(last *step) []*step {
	line := []*step{last}
	for ; last.number != 0; line = append(line, last) {
		last = t.find(last.parent)
	}
	slices.Reverse(line)
	return line
}

// addRoute adds to set the changes that lead from one step to another.
func (t *timeline) addRoute(set changeSet, from, to *step) changeSet {
	var down []*step
	for from != to {
		if from.number < to.number {
			down, to = append(down, to), t.find(to.parent)
			continue
		}
		for _, c := range from.changes {
			set.add(c.reversed())
		}
		from = t.find(from.parent)
	}
	for _, s := range slices.Backward(down) {
		for _, c := range s.changes {
			set.add(c)
		}
	}
	return set
}

// needsStep reports whether c, which leads from the current step, is a reason to make another.
func (t *timeline) needsStep(c change) bool {
	left, isExcused := t.excused[c.path]
	return !c.isOnlyOfTime() && (!isExcused || !alike(left.after, c.after))
}

// A summary is what is listed of a step's changes.
type summary struct {
	created, modified, removed uint64
	sample                     []change
}

// summarize counts changes and samples them: first the workspace's outside .git, then those in .git, then the rest.
func summarize(changes []change, workspace string) *summary {
	var (
		s      summary
		ranked [3][]change
		// whole are the directories that were created or removed. The sample omits their entries.
		whole = map[string]bool{}
	)
	for _, c := range changes {
		switch {
		case c.isOnlyOfTime():
			continue
		case c.before == nil:
			s.created++
		case c.after == nil:
			s.removed++
		default:
			s.modified++
		}
		if c.before.isDirectory() != c.after.isDirectory() {
			whole[c.path] = true
		}
		if whole[path.Dir(c.path)] {
			continue
		}
		rank := 0
		if !subpath.Within(workspace, c.path) {
			rank = 2
		} else if strings.Contains(c.path, "/.git/") {
			rank = 1
		}
		if len(ranked[rank]) < sampleSize {
			ranked[rank] = append(ranked[rank], c)
		}
	}
	s.sample = slices.Concat(ranked[:]...)
	s.sample = s.sample[:min(len(s.sample), sampleSize)]
	return &s
}

// describe leaves Undone to the caller.
func (t *timeline) describe(s *step, workspace string) *eipv1.Step {
	described := &eipv1.Step{
		Number: s.number, FirstNumber: s.first, Time: timestamppb.New(time.Unix(0, s.unixNano)),
		Cause: s.cause, Label: validText(s.label), Base: validText(s.base),
	}
	for _, p := range t.pins {
		if p.step == s.number {
			described.Pins = append(described.Pins, validText(p.name))
		}
	}
	if s.number == 0 {
		return described
	}
	if s.summary == nil {
		s.summary = summarize(s.changes, workspace)
	}
	described.Parent = new(s.parent)
	described.Created, described.Modified, described.Removed = s.summary.created, s.summary.modified, s.summary.removed
	for _, c := range s.summary.sample {
		described.Sample = append(described.Sample, c.describe())
	}
	described.Hosts = describeHosts(s.hosts)
	return described
}

func describeHosts(hosts []host) (described []*eipv1.StepHost) {
	for _, h := range hosts {
		described = append(described, &eipv1.StepHost{Host: validText(h.name), Allowed: h.isAllowed})
	}
	return described
}

// validText is for a string of the schema, which cannot be sent unless it is UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
