package handoff

import (
	"context"
	"sync"
)

// A Runner runs each job on a goroutine of its own, as the go statement does.
// It keeps a few of those for later jobs, which find their stacks already grown. The zero value is ready for use.
type Crew struct {
	bells   Bells
	working sync.WaitGroup

	mu     sync.Mutex
	idle   []hand
	closed bool
}

// An idler is a goroutine that waits for its next job.
type hand struct {
	next chan func()
	bell *Bell
}

// Go starts job, at the latest when the caller next sleeps. It never blocks.
func (c *Crew) Go(job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 {
		c.working.Go(func() { c.work(job) })
		return
	}
	h := c.idle[last]
	c.idle = c.idle[:last]
	h.next <- job
	h.bell.Ring()
}

func (c *Crew) work(job func()) {
	h := hand{next: make(chan func(), 1)}
	for ; job != nil; job = c.rest(h) {
		job()
	}
}

// rest returns the next job, or nil if the goroutine is not needed.
func (c *Crew) rest(h hand) func() {
	h.bell = c.bells.Get()
	defer c.bells.Put(h.bell)
	c.mu.Lock()
	if c.closed || h.bell == nil {
		c.mu.Unlock()
		return nil
	}
	c.idle = append(c.idle, h)
	c.mu.Unlock()
	h.bell.Wait(context.Background(), func() bool { return len(h.next) > 0 })
	return <-h.next
}

// Close returns when every job has returned. Only a job may call Go meanwhile.
func (c *Crew) Close() {
	c.mu.Lock()
	for _, h := range c.idle {
		close(h.next)
	}
	c.idle, c.closed = nil, true
	c.mu.Unlock()
	c.bells.Close()
	c.working.Wait()
}
