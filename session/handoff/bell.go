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
type Bell struct {
	file   *os.File
	raw    syscall.RawConn
	asleep atomic.Bool
}

// Wait returns once ready reports true, ctx has ended or b is closed. Whoever
// makes ready true then calls Ring.
func (b *Bell) Wait(ctx context.Context, ready func() bool) {
	if b == nil {
		return
	}
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, b.Ring)()
	}
	defer b.asleep.Store(false)
	_ = b.raw.Read(func(uintptr) bool {
		b.asleep.Swap(true) // unlike a Store, this sees all that came before the last Ring
		return ready() || ctx.Err() != nil
	})
}

// Wake makes Wait call ready again. It never blocks, and is harmless at any time.
func (b *Bell) Ring() {
	if b != nil && b.asleep.Swap(false) {
		_ = b.raw.Control(signalEvent)
	}
}

// maxBells bounds the descriptors of one Bells. With more sleepers than that, threads are seldom idle.
const maxBells = 8

// Wakers is a pool that makes each Waker when it is first needed. The zero value is ready for use.
type Bells struct {
	mu        sync.Mutex
	all, free []*Bell
	closed    bool
}

// Get returns nil if there is no Bell to be had.
func (bs *Bells) Get() (b *Bell) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if last := len(bs.free) - 1; last >= 0 {
		b, bs.free = bs.free[last], bs.free[:last]
	} else if !bs.closed && len(bs.all) < maxBells {
		if b = newBell(); b != nil {
			bs.all = append(bs.all, b)
		}
	}
	return b
}

// Put takes back what Get returned.
func (bs *Bells) Put(b *Bell) {
	if b != nil {
		bs.mu.Lock()
		defer bs.mu.Unlock()
		bs.free = append(bs.free, b)
	}
}

// Close closes every Bell, also those that are lent.
func (bs *Bells) Close() {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	for _, b := range bs.all {
		_ = b.file.Close()
	}
	bs.all, bs.closed = nil, true
}
