package job

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxForeground commands run at once, and more wait for their turn. With
	// maxBackground that is half of what a Session admits.
	maxForeground = 32
	// maxBackground jobs may be running, or have an end that nobody was told of.
	maxBackground = 32
	// Of the jobs whose end was told, the oldest go when there are more than these.
	maxRetired      = 100
	maxRetiredBytes = 1 << 30
)

// A Table owns jobs.
type Table struct {
	keepBytes              int64
	foreground, background chan struct{}

	// life ends at Close.
	life      context.Context
	end       context.CancelFunc
	attending sync.WaitGroup

	mu sync.Mutex
	// open has the jobs whose end has not been told, each with the slot that it holds.
	open    map[*Job]chan struct{}
	retired []*Job
}

// NewTable returns a Table that keeps up to keepBytes of each stream.
func NewTable(keepBytes int64) *Table {
	t := &Table{
		keepBytes:  keepBytes,
		foreground: make(chan struct{}, maxForeground),
		background: make(chan struct{}, maxBackground),
		open:       map[*Job]chan struct{}{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Run runs a command to its end, or kills it when ctx ends. It tells started of the job.
func (t *Table) Run(ctx context.Context, label Label, start Starter, started func(*Job)) (*Job, error) {
	select {
	case t.foreground <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	j, err := t.start(ctx, t.foreground, label, start)
	if err != nil {
		return nil, err
	}
	started(j)
	if j.Wait(ctx); ctx.Err() != nil {
		t.Forget(j)
		return nil, ctx.Err()
	}
	return j, nil
}

// Start starts a command in the background. ctx bounds only the start.
func (t *Table) Start(ctx context.Context, label Label, start Starter) (*Job, error) {
	select {
	case t.background <- struct{}{}:
		return t.start(ctx, t.background, label, start)
	default:
		return nil, fmt.Errorf("%d background jobs are running, or have ended unread: read or stop one first", maxBackground)
	}
}

// start is given a slot that has been taken.
func (t *Table) start(ctx context.Context, slot chan struct{}, label Label, start Starter) (_ *Job, err error) {
	j := &Job{
		// Not a count: an ID from an earlier server must name nothing.
		ID:    "job-" + strings.ToLower(rand.Text()[:8]),
		Label: label, Stdout: newOutput(t.keepBytes), Stderr: newOutput(t.keepBytes),
		began: time.Now(), done: make(chan struct{}),
	}
	life, kill := context.WithCancel(t.life)
	defer context.AfterFunc(ctx, kill)()
	j.kill = kill
	if j.process, err = start(life, j.Stdout, j.Stderr); err != nil {
		kill()
		j.free()
		<-slot
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[j] = slot
	t.attending.Go(j.attend)
	return j, nil
}

// Find returns a job that is running, or whose output is still kept.
func (t *Table) Find(id string) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range slices.Concat(t.listOpen(), t.retired) {
		if j.ID == id {
			return j, nil
		}
	}
	return nil, fmt.Errorf("there is no job %q: this server keeps those that it is running, and the last %d that ended, within %d MiB",
		id, maxRetired, maxRetiredBytes>>20)
}

// Open returns the jobs that are running or whose end has not been told, oldest first.
func (t *Table) Open() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listOpen()
}

func (t *Table) listOpen() []*Job {
	jobs := make([]*Job, 0, len(t.open))
	for j := range t.open {
		jobs = append(jobs, j)
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return a.began.Compare(b.began) })
	return jobs
}

// Retire notes that a job's end has been told. Its output stays for as long as there is room.
func (t *Table) Retire(j *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.vacate(j) {
		return
	}
	t.retired = append(t.retired, j)
	var bytes int64
	for _, j := range t.retired {
		bytes += j.Stdout.kept() + j.Stderr.kept()
	}
	for len(t.retired) > maxRetired || len(t.retired) > 1 && bytes > maxRetiredBytes {
		oldest := t.retired[0]
		bytes -= oldest.Stdout.kept() + oldest.Stderr.kept()
		oldest.free()
		t.retired = slices.Delete(t.retired, 0, 1)
	}
}

// Forget drops a job that nobody has the ID of, and kills it if it is running.
func (t *Table) Forget(j *Job) {
	j.abandon()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.vacate(j) {
		j.free()
	}
}

func (t *Table) vacate(j *Job) (wasOpen bool) {
	slot, wasOpen := t.open[j]
	if wasOpen {
		delete(t.open, j)
		<-slot
	}
	return wasOpen
}

// Close kills every command, and returns when all have ended. No other call may be under way.
func (t *Table) Close() {
	t.end()
	t.attending.Wait()
	for _, j := range slices.Concat(t.Open(), t.retired) {
		j.free()
	}
}
