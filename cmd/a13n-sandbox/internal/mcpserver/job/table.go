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
	// maxHandedOut is the same for all jobs, those that outlasted their call included. It refuses new work, and drops none.
	maxHandedOut = 256
	// Of the jobs whose end was told, the oldest go when there are more than these.
	maxRetired      = 100
	maxRetiredBytes = 1 << 30
)

// A Table owns jobs.
type Table struct {
	keepBytes int64
	// turns has an element for each command that runs in the foreground.
	turns chan struct{}

	// life ends at Close.
	life      context.Context
	end       context.CancelFunc
	attending sync.WaitGroup

	mu sync.Mutex
	// open has the jobs whose end has not been told.
	open    map[*Job]struct{}
	retired []*Job
}

// NewTable returns a Table that keeps up to keepBytes of each stream.
func NewTable(keepBytes int64) *Table {
	t := &Table{keepBytes: keepBytes, turns: make(chan struct{}, maxForeground), open: map[*Job]struct{}{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Run returns the job of a command that starts when it has its turn in the foreground.
func (t *Table) Run(label Label, start Starter) (*Job, error) {
	return t.add(&Job{Label: label}, true, func(ctx context.Context, j *Job) Ending {
		select {
		case t.turns <- struct{}{}:
			defer func() { <-t.turns }()
			return j.runCommand(ctx, start)
		case <-ctx.Done():
			return Ending{Err: ctx.Err()}
		}
	})
}

// Start returns the job of a command that is starting in the background.
func (t *Table) Start(label Label, start Starter) (*Job, error) {
	return t.add(&Job{Label: label, background: true}, true, func(ctx context.Context, j *Job) Ending { return j.runCommand(ctx, start) })
}

// Work returns the job of a tool's work, which has begun. Work that is not capped begins however many jobs are unread.
func (t *Table) Work(label Label, capped bool, progress func() string, work func(context.Context) (Answer, error)) (*Job, error) {
	return t.add(&Job{Label: label, Progress: progress}, capped, func(ctx context.Context, _ *Job) (ending Ending) {
		ending.Answer, ending.Err = work(ctx)
		return ending
	})
}

func (t *Table) add(j *Job, capped bool, run func(context.Context, *Job) Ending) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j.background && t.count(func(j *Job) bool { return j.background }) >= maxBackground {
		return nil, fmt.Errorf("%d background jobs are running, or have ended unread: read or stop one first", maxBackground)
	}
	if capped && t.count(func(j *Job) bool { return j.handedOut }) >= maxHandedOut {
		return nil, fmt.Errorf("%d jobs are running, or have ended unread: read or stop one first; env_inspect lists them", maxHandedOut)
	}
	// Not a count: an ID from an earlier server must name nothing.
	j.ID = "job-" + strings.ToLower(rand.Text()[:8])
	j.Stdout, j.Stderr = newOutput(t.keepBytes), newOutput(t.keepBytes)
	j.began, j.started, j.done = time.Now(), make(chan struct{}), make(chan struct{})
	var life context.Context
	life, j.kill = context.WithCancel(t.life)
	t.open[j] = struct{}{}
	t.attending.Go(func() { j.finish(run(life, j)) })
	return j, nil
}

func (t *Table) count(matches func(*Job) bool) (n int) {
	for j := range t.open {
		if matches(j) {
			n++
		}
	}
	return n
}

// HandOut notes that the client is about to learn a job's ID.
func (t *Table) HandOut(j *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j.handedOut = true
}

// Stop begins to end a job, and does not wait.
func (t *Table) Stop(j *Job) {
	if _, ended := j.Ending(); !ended && !j.stopped.Swap(true) {
		t.attending.Go(func() { j.stop(t.life) })
	}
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
// The work of a tool counts only once it has outlasted its call.
func (t *Table) Open() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.listOpen(), func(j *Job) bool { return j.Tool != "" && !j.handedOut })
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
	j.kill()
	<-j.done
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.vacate(j) {
		j.free()
	}
}

func (t *Table) vacate(j *Job) (wasOpen bool) {
	_, wasOpen = t.open[j]
	delete(t.open, j)
	return wasOpen
}

// Close kills every job, and returns when all have ended. No other call may be under way.
func (t *Table) Close() {
	t.end()
	t.attending.Wait()
	for _, j := range slices.Concat(t.listOpen(), t.retired) {
		j.free()
	}
}
