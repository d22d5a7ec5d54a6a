package handoff

import (
	"context"
	"sync"
)

// A Runner runs each job on a goroutine of its own, as the go statement does.
// It keeps a few of those for later jobs, which find their stacks already grown. The zero value is ready for use.
type Runner struct {
	wakers  Wakers
	working sync.WaitGroup

	mu     sync.Mutex
	idle   []idler
	closed bool
}

// An idler is a goroutine that waits for its next job.
type idler struct {
	next  chan func()
	waker *Waker
}

// Go starts job, at the latest when the caller next sleeps. It never blocks.
func (r *Runner) Go(job func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.idle) - 1
	if last < 0 {
		r.working.Go(func() { r.work(job) })
		return
	}
	i := r.idle[last]
	r.idle = r.idle[:last]
	i.next <- job
	i.waker.Wake()
}

func (r *Runner) work(job func()) {
	i := idler{next: make(chan func(), 1)}
	for ; job != nil; job = r.awaitJob(i) {
		job()
	}
}

// awaitJob returns the next job, or nil if the goroutine is not needed.
func (r *Runner) awaitJob(i idler) func() {
	i.waker = r.wakers.Get()
	defer r.wakers.Put(i.waker)
	r.mu.Lock()
	if r.closed || i.waker == nil {
		r.mu.Unlock()
		return nil
	}
	r.idle = append(r.idle, i)
	r.mu.Unlock()
	i.waker.Wait(context.Background(), func() bool { return len(i.next) > 0 })
	return <-i.next
}

// Close returns when every job has returned. Only a job may call Go meanwhile.
func (r *Runner) Close() {
	r.mu.Lock()
	for _, i := range r.idle {
		close(i.next)
	}
	r.idle, r.closed = nil, true
	r.mu.Unlock()
	r.wakers.Close()
	r.working.Wait()
}
