package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxBuilding builds run at once, and the others wait.
	maxBuilding = 4
	// maxBuilds are remembered. One that has ended gives way to a new one.
	maxBuilds    = 256
	maxBuildTime = time.Hour
	maxSteps     = 256
	// A build's log keeps its first maxLogLines, each cut at maxLogLineBytes.
	maxLogLines     = 5000
	maxLogLineBytes = 1024
)

// A BuildState says how far a Build has got.
type BuildState string

// The states, in their order.
const (
	Waiting  BuildState = "waiting"
	Building BuildState = "building"
	Ready    BuildState = "ready"
	Failed   BuildState = "error"
)

// A Recipe says how a template is made.
type Recipe struct {
	// It starts from one of these.
	Image, Template string
	Steps           []Step
	// Force uses no step of an earlier build.
	Force bool
	// Start runs in the background of each new sandbox, which is handed out once ReadyWhen succeeds. Both are for bash, and may be empty.
	Start, ReadyWhen string
}

// A Step is COPY, RUN, ENV, WORKDIR or USER.
type Step struct {
	Kind      string
	Arguments []string
	// Files is the hash under which COPY's files were uploaded.
	Files string
	// Force runs this step and all after it again.
	Force bool `json:"-"`
}

// A Build makes a template. It is safe for concurrent use, and only one that is Ready outlasts the Fleet.
type Build struct {
	// ID is a UUID.
	ID    string
	Owner string
	// Names are each NAME:TAG, of one NAME.
	Names                   []string
	Created                 time.Time
	MemoryBytes, Millicores uint64

	mu       sync.Mutex
	progress Progress
}

// Progress is a Build at one moment.
type Progress struct {
	State BuildState
	Log   []LogLine
	// Step is "base", a Step's number from 1, or "finalize". Failure is empty unless the Build has Failed there.
	Step, Failure string
}

// A LogLine may come from inside the sandbox, and is only text.
type LogLine struct {
	Time       time.Time
	Step, Text string
}

// Progress returns the Build's.
func (b *Build) Progress() Progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.progress
}

// isOver counts a Build that was never started, once that would have had time to end.
func (b *Build) isOver() bool {
	state := b.Progress().State
	return state == Ready || state == Failed || state == Waiting && time.Since(b.Created) > maxBuildTime
}

func (b *Build) update(change func(*Progress)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.progress)
}

func (b *Build) log(text string) {
	b.update(func(p *Progress) {
		if len(p.Log) == maxLogLines {
			text = "The log is cut here."
		}
		if len(p.Log) <= maxLogLines {
			p.Log = append(p.Log, LogLine{time.Now().UTC(), p.Step, strings.Clone(text[:min(len(text), maxLogLineBytes)])})
		}
	})
}

// NewBuild takes over b, which waits for [Fleet.StartBuild].
func (f *Fleet) NewBuild(b *Build) error {
	if err := cmp.Or(f.checkCopies(), checkNames(b.Names)); err != nil {
		return err
	}
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	b.ID, b.Created = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), time.Now().UTC()
	b.progress = Progress{State: Waiting}
	f.mu.Lock()
	defer f.mu.Unlock()
	remembered := tally{}
	for _, old := range f.builds {
		remembered[old.Owner]++
	}
	if full := f.checkRoom(b.Owner, remembered, maxBuilds, "builds under way"); full != nil {
		isWithinShare := remembered[b.Owner] < f.Share.Of(maxBuilds)
		i := slices.IndexFunc(f.builds, func(old *Build) bool { return (isWithinShare || old.Owner == b.Owner) && old.isOver() })
		if i < 0 {
			return full
		}
		f.builds = slices.Delete(f.builds, i, i+1)
	}
	f.builds = append(f.builds, b)
	return nil
}

// Builds returns the owner's of a template, or of all for "", latest first. One that is Ready is among them for as long as it has a name.
func (f *Fleet) Builds(owner, template string) (builds []*Build) {
	f.mu.Lock()
	for _, b := range f.builds {
		if b.Owner == owner && (template == "" || Untagged(b.Names[0]) == Untagged(template)) && b.Progress().State != Ready {
			builds = append(builds, b)
		}
	}
	recent := slices.Clone(f.builds)
	f.mu.Unlock()
	for _, s := range f.Snapshots(owner, template) {
		if s.Build == "" || slices.ContainsFunc(builds, func(b *Build) bool { return b.ID == s.Build }) {
			continue
		}
		b := &Build{ID: s.Build, Owner: owner, Names: s.Names, Created: s.Created, MemoryBytes: s.Spec.MemoryBytes, Millicores: s.Spec.Millicores}
		if i := slices.IndexFunc(recent, func(b *Build) bool { return b.ID == s.Build }); i >= 0 {
			b.progress = recent[i].Progress()
		}
		b.progress.State, builds = Ready, append(builds, b)
	}
	slices.SortFunc(builds, func(a, b *Build) int { return b.Created.Compare(a.Created) })
	return builds
}

// FindBuild fails with ErrNotFound.
func (f *Fleet) FindBuild(owner, id string) (*Build, error) {
	f.mu.Lock()
	builds := slices.Clone(f.builds)
	f.mu.Unlock()
	builds = append(builds, f.Builds(owner, "")...)
	if i := slices.IndexFunc(builds, func(b *Build) bool { return b.ID == id && b.Owner == owner }); i >= 0 {
		return builds[i], nil
	}
	return nil, fmt.Errorf("the build %.64q %w", id, ErrNotFound)
}

// StartBuild returns once the Recipe has been checked. Its failure is the Build's too.
func (f *Fleet) StartBuild(b *Build, recipe Recipe) error {
	isFirst := false
	b.update(func(p *Progress) {
		if isFirst = p.State == Waiting; isFirst {
			p.State, p.Step = Building, "base"
		}
	})
	if !isFirst {
		return Refusal("the build has been started already")
	}
	finish := func(err error) {
		b.update(func(p *Progress) {
			if p.State = Ready; err != nil {
				p.State, p.Failure = Failed, err.Error()
			}
		})
	}
	w, err := f.newWorkshop(b, recipe)
	if err != nil {
		finish(err)
		return err
	}
	f.working.Go(func() {
		for _, building := range []semaphore{f.turnsOf(b.Owner).building, f.building} {
			if building.enter(f.ctx) == nil { // or else the build fails at once
				defer building.leave()
			}
		}
		ctx, cancel := context.WithTimeoutCause(f.ctx, maxBuildTime, errors.New("the build has taken longer than an hour"))
		defer cancel()
		finish(w.build(ctx))
	})
	return nil
}
