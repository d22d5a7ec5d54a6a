package transfer

import (
	"context"
	"os"
	"sync"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/quota"
)

// Files open what is transferred, with the Session's rights.
type Files interface {
	OpenSource(ctx context.Context, path string) (*os.File, *eipv1.FileInfo, error)
	// OpenStage returns a file positioned after its existing bytes.
	OpenStage(ctx context.Context, handle string, params *eipv1.FileOpenWriterParams) (file *os.File, existing uint64, err error)
	CommitStage(ctx context.Context, handle string) (*eipv1.FileInfo, error)
	DiscardStage(handle string) error
	// FinishStream waits for the work behind a stream, and returns its error.
	FinishStream(handle string, abort bool) error
}

// Limits bound one Session's transfers.
type Limits struct {
	FileBytes, TransferBytes  uint64
	Duration, Idle, RecordTTL time.Duration
}

// Quotas are the Session's own pools.
type Quotas struct{ Transfers, Streams, Records, StagedBytes, StagedObjects *quota.Pool }

// A Table is one Session's transfers.
type Table struct {
	files    Files
	limits   Limits
	quotas   Quotas
	cleanups sync.WaitGroup

	mu       sync.Mutex
	byHandle map[string]*Transfer
	finished []*Transfer // oldest first
	closed   bool
}

// NewTable returns an empty Table.
func NewTable(files Files, limits Limits, quotas Quotas) *Table {
	return &Table{files: files, limits: limits, quotas: quotas, byHandle: map[string]*Transfer{}}
}

// Find returns a transfer in any state, or nil.
func (tb *Table) Find(handle string) *Transfer {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	return tb.byHandle[handle]
}

// Attach gives a carrier a transfer, which happens once. Its error is a *Reset.
func (tb *Table) Attach(handle string) (*Transfer, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	switch t := tb.byHandle[handle]; {
	case t == nil:
		return nil, Resetf(wire.ResetDenied, "this Session has no such transfer")
	case t.reset != nil:
		return nil, t.reset
	case t.state != opened:
		return nil, Resetf(wire.ResetProtocol, "a transfer attaches only once")
	default:
		t.state, t.lastUse = attached, time.Now()
		return t, nil
	}
}

// FailAll resets every transfer whose commit has not begun.
func (tb *Table) FailAll(reset *Reset) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, t := range tb.byHandle {
		_ = t.fail(reset)
	}
}

// Close resets every transfer and refuses more. Wait waits for their files to go.
func (tb *Table) Close() {
	tb.mu.Lock()
	tb.closed = true
	tb.mu.Unlock()
	tb.FailAll(Resetf(wire.ResetCancelled, "its Session has closed"))
}

// Wait returns when nothing that Close began is still going on.
func (tb *Table) Wait() { tb.cleanups.Wait() }

// reserve charges what one more transfer needs. Either add or unreserve follows.
func (tb *Table) reserve(upload bool) error {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if !tb.quotas.Transfers.Take(1) {
		return wire.Errorf(eipv1.ErrorType_BUSY, "max_concurrent_file_transfers is used up: finish or abort a transfer")
	}
	if upload && !tb.quotas.StagedObjects.Take(1) {
		tb.quotas.Transfers.Give(1)
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "max_staged_file_objects is used up: finish or abort an upload").
			WithHint(eipv1.RetryHint_AFTER_CAPACITY)
	}
	tb.makeRecord()
	return nil
}

// makeRecord needs the lock.
func (tb *Table) makeRecord() {
	for len(tb.finished) > 0 && time.Since(tb.finished[0].lastUse) >= tb.limits.RecordTTL {
		tb.evictOldest()
	}
	// Other Sessions' finished records never keep a transfer out: a Session with
	// none of its own to evict goes uncharged, and the cap on open transfers bounds it.
	for !tb.quotas.Records.Take(1) && len(tb.finished) > 0 {
		tb.evictOldest()
	}
}

func (tb *Table) unreserve(upload bool) {
	tb.release(upload, 0)
	tb.quotas.Records.Give(1)
}

func (tb *Table) release(upload bool, staged uint64) {
	tb.quotas.Transfers.Give(1)
	if upload {
		tb.quotas.StagedObjects.Give(1)
		tb.quotas.StagedBytes.Give(staged)
	}
}

func (tb *Table) evictOldest() {
	delete(tb.byHandle, tb.finished[0].handle)
	tb.finished[0], tb.finished = nil, tb.finished[1:]
	tb.quotas.Records.Give(1)
}

// add registers t and starts its expiry timer. A timeoutMs other than zero can shorten its lifetime.
func (tb *Table) add(t *Transfer, timeoutMs uint64) error {
	life := tb.limits.Duration
	if timeoutMs != 0 && timeoutMs < uint64(life.Milliseconds()) {
		life = time.Duration(timeoutMs) * time.Millisecond
	}
	if t.stream {
		life = streamLife
	}
	t.table, t.failure, t.discarded = tb, make(chan struct{}), make(chan struct{})

	tb.mu.Lock()
	defer tb.mu.Unlock()
	t.lastUse = time.Now()
	t.expires = t.lastUse.Add(life)
	t.timer = time.AfterFunc(time.Until(t.deadline()), t.checkExpiry)
	if tb.byHandle[t.handle] != nil { // a stream's handle is the worker's choice
		return t.fail(Resetf(wire.ResetInternal, "its handle is taken")).asError()
	}
	tb.byHandle[t.handle] = t
	if tb.closed {
		return t.fail(Resetf(wire.ResetCancelled, "its Session has closed")).asError()
	}
	return nil
}

// lookup needs the lock.
func (tb *Table) lookup(handle string, upload bool) (*Transfer, error) {
	if t := tb.byHandle[handle]; t != nil && t.upload == upload && !t.stream {
		return t, nil
	}
	return nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "this Session has no such transfer, or it goes the other way")
}
