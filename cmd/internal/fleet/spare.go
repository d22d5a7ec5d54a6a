package fleet

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// maxSpareAge is how long a spare waits, unless that is more than a hundredth of the Lifetime.
	// With no server running, a sandbox that was a spare outlasts its Lifetime by at most that long.
	maxSpareAge = 60 * time.Second
	// sparePause leaves the processors to the first command of the sandbox before.
	sparePause = 30 * time.Millisecond
)

// A spare is a sandbox that is made ahead, once two in a row have had the same source. It is nobody's until it is taken.
type spare struct {
	from source
	// handOver gives it to one receiver. It is closed once the spare has been taken or removed.
	handOver chan *readySpare
	dismiss  context.CancelFunc
	// until has no monotonic reading, so that it counts a machine's sleep as Expires does.
	until time.Time
}

type readySpare struct {
	*sandbox.Spare
	link      *Link
	needsBoot bool
}

// takeSpare returns nil unless there is one of that source. The caller has reserved a place.
func (f *Fleet) takeSpare(ctx context.Context, from source) (_ *sandbox.Sandbox, _ *Link, needsBoot bool) {
	f.mu.Lock()
	s := f.spare
	fits := s != nil && reflect.DeepEqual(s.from, from) && time.Now().Before(s.until)
	if s == nil || !fits && f.taken.total() < f.MaxSandboxes {
		f.mu.Unlock()
		return nil, nil, false
	}
	f.spare = nil
	f.mu.Unlock()
	if !fits {
		f.removeSpare(s)
	} else if made := <-s.handOver; made != nil {
		if box, err := made.Commit(ctx); err == nil { // or else a new one tells what is wrong
			return box, made.link, made.needsBoot
		}
	}
	return nil, nil, false
}

// removeSpare returns once the place of s is free.
func (f *Fleet) removeSpare(s *spare) {
	s.dismiss()
	if made := <-s.handOver; made != nil {
		f.discardSpare(made)
	}
}

func (f *Fleet) discardSpare(made *readySpare) {
	if err := made.Discard(f.ctx); err != nil {
		f.Failed(fmt.Errorf("a spare sandbox cannot be removed: %w", err))
	}
}

// foresee comes after a sandbox has been made of that source.
func (f *Fleet) foresee(from source) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !from.changes && reflect.DeepEqual(f.lastSource, from) {
		f.working.Go(func() {
			time.Sleep(sparePause)
			f.keepSpare(from)
		})
	}
	f.lastSource = from
}

// keepSpare makes one in place of any of another source, if there is room, and returns once it has been taken or removed.
func (f *Fleet) keepSpare(from source) {
	age := min(maxSpareAge, f.Lifetime/100)
	ctx, dismiss := context.WithTimeout(f.ctx, age)
	defer dismiss()
	s := &spare{from: from, handOver: make(chan *readySpare), dismiss: dismiss, until: time.Now().UTC().Add(age)}
	defer close(s.handOver)

	f.mu.Lock()
	old := f.spare
	if f.taken.total() >= f.MaxSandboxes || old != nil && reflect.DeepEqual(old.from, from) && time.Now().Before(old.until) {
		f.mu.Unlock()
		return
	}
	f.spare = s
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.spare == s {
			f.spare = nil
		}
	}()
	if old != nil {
		f.removeSpare(old)
	}
	made, err := f.makeSpare(ctx, from, s.until)
	if err != nil {
		return // the next request makes its own, and is told what is wrong
	}
	select {
	case s.handOver <- made:
	case <-ctx.Done():
		f.discardSpare(made)
	}
}

// makeSpare leaves it a whole Lifetime after until, since a daemon's end cannot be moved once it runs.
func (f *Fleet) makeSpare(ctx context.Context, from source, until time.Time) (*readySpare, error) {
	plan, err := f.plan(ctx, f.lasting(from.spec, until))
	var original *sandbox.Sandbox
	if err == nil && from.copyOf != "" {
		original, err = f.Manager.Find(ctx, from.copyOf)
	}
	if err != nil {
		return nil, err
	}
	made, err := f.Manager.MakeSpare(ctx, newID(), plan, original)
	if err != nil {
		return nil, err
	}
	ready := &readySpare{Spare: made, link: linkOver(made.Connection)}
	if err := ready.survey(ctx, from); err != nil {
		return nil, errors.Join(err, made.Discard(ctx))
	}
	return ready, nil
}

// survey does all that a create and its first command need, but for running anything.
func (s *readySpare) survey(ctx context.Context, from source) error {
	if err := from.furnish(ctx, s.Connection); err != nil {
		return err
	}
	session, err := s.link.As(ctx, from.defaults.User)
	if err != nil {
		return err
	}
	// A start script could move the home.
	if s.needsBoot = !lacksStartScript(ctx, session); !s.needsBoot {
		_, err = s.link.Home(ctx, from.defaults.User, session)
	}
	return err
}
