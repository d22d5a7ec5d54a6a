// Package trim gives a process's spare memory back to the kernel after a burst of work.
//
// The runtime alone keeps it for minutes: an idle process starts no collection.
// A Trimmer detects work by garbage collections, so a call costs nothing, and no timer runs while there is nothing to give back.
package trim

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// slackBytes is the growth below which a trim is not worth a wake-up.
// Even light work grows the heap by the 4 MiB at which the runtime first collects.
const slackBytes = 6 << 20

// A Trimmer trims once its process has made no collection for a while.
type Trimmer struct {
	quiet time.Duration

	mu      sync.Mutex
	stopped bool
	timer   *time.Timer // nil until first needed
	// kept is what the process held after the last trim.
	kept uint64
}

// Start returns a Trimmer that waits for so long after the last collection.
func Start(quiet time.Duration) *Trimmer {
	t := &Trimmer{quiet: quiet}
	t.awaitCollection()
	return t
}

// awaitCollection allocates garbage whose cleanup calls collected.
// It is a pointer, since the runtime may put an object without pointers in one block with a live one.
func (t *Trimmer) awaitCollection() { runtime.AddCleanup(new(*byte), (*Trimmer).collected, t) }

func (t *Trimmer) collected() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped {
		return
	}
	t.awaitCollection()
	if held() > t.kept+slackBytes {
		t.schedule()
	}
}

// Released says that some of what the last trim had to keep may now be garbage.
func (t *Trimmer) Released() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped && t.kept > slackBytes {
		t.schedule()
	}
}

// schedule is called under mu.
func (t *Trimmer) schedule() {
	if t.timer == nil {
		t.timer = time.AfterFunc(t.quiet, t.trim)
	} else {
		t.timer.Reset(t.quiet)
	}
}

// trim holds mu throughout, so that its own collections find kept up to date, and schedule nothing.
func (t *Trimmer) trim() {
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.GC() // a sync.Pool lets go only at the second collection
	debug.FreeOSMemory()
	t.kept = held()
}

// Stop waits for a trim that is under way, and schedules no more.
func (t *Trimmer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped = true; t.timer != nil {
		t.timer.Stop()
	}
}

// held returns the bytes of heap and stacks that the kernel has not been given back.
func held() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapSys + stats.StackSys - stats.HeapReleased
}
