package handoff

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Waker lets one goroutine sleep until another has left something for it, usually in a buffered channel.
// The methods of a nil Waker do nothing, so after Wait the caller must still receive from the channel.
type Waker struct {
	file   *os.File
	raw    syscall.RawConn
	asleep atomic.Bool
}

// Wait returns once ready reports true, ctx has ended or w is closed. Whoever
// makes ready true then calls Wake.
func (w *Waker) Wait(ctx context.Context, ready func() bool) {
	if w == nil {
		return
	}
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, w.Wake)()
	}
	defer w.asleep.Store(false)
	_ = w.raw.Read(func(uintptr) bool {
		w.asleep.Swap(true) // unlike a Store, this sees all that came before the last Wake
		return ready() || ctx.Err() != nil
	})
}

// Wake makes Wait call ready again. It never blocks, and is harmless at any time.
func (w *Waker) Wake() {
	if w != nil && w.asleep.Swap(false) {
		_ = w.raw.Control(signalEvent)
	}
}

// maxWakers bounds the descriptors of one Wakers. With more sleepers than that, threads are seldom idle.
const maxWakers = 8

// Wakers is a pool that makes each Waker when it is first needed. The zero value is ready for use.
type Wakers struct {
	mu        sync.Mutex
	all, free []*Waker
	closed    bool
}

// Get returns nil if there is no Waker to be had.
func (ws *Wakers) Get() (w *Waker) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if last := len(ws.free) - 1; last >= 0 {
		w, ws.free = ws.free[last], ws.free[:last]
	} else if !ws.closed && len(ws.all) < maxWakers {
		if w = newWaker(); w != nil {
			ws.all = append(ws.all, w)
		}
	}
	return w
}

// Put takes back what Get returned.
func (ws *Wakers) Put(w *Waker) {
	if w != nil {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.free = append(ws.free, w)
	}
}

// Close closes every Waker, also those that are lent.
func (ws *Wakers) Close() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		_ = w.file.Close()
	}
	ws.all, ws.closed = nil, true
}
