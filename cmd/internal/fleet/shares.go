package fleet

import (
	"cmp"
	"context"

	"a13n-sandbox/cmd/internal/quota"
)

// A tally has a count for each owner.
type tally map[string]int

func (t tally) total() (total int) {
	for _, count := range t {
		total += count
	}
	return total
}

// checkRoom fails unless the owner may have one more of what is counted.
func (f *Fleet) checkRoom(owner string, counted tally, most int, unit string) error {
	return cmp.Or(
		quota.Bound{Holder: quota.Server, Most: most, Unit: unit}.Check(counted.total()+1),
		quota.Bound{Holder: quota.Key, Most: f.Share.Of(most), Unit: unit}.Check(counted[owner]+1))
}

// A semaphore has a place for each piece of work that runs.
type semaphore chan struct{}

func (s semaphore) enter(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s semaphore) leave() { <-s }

// turns are one owner's, so that its slow registry or its long builds keep no other waiting.
type turns struct{ starting, building semaphore }

func (f *Fleet) turnsOf(owner string) turns {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, has := f.turns[owner]; !has {
		f.turns[owner] = turns{make(semaphore, maxStarting), make(semaphore, f.Share.Of(maxBuilding))}
	}
	return f.turns[owner]
}
