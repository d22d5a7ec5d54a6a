// Package ledger remembers a Session's operations by ID, so that one can be
// cancelled and a retried one never runs twice.
package ledger

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Ledger is one Session's records. Its Store's lock guards it.
type Ledger struct {
	store *Store
	// admitting keeps an ID from being admitted while Begin looks for it in the file. It comes before the Store's lock.
	admitting sync.Mutex

	records   map[string]*Record
	evictable queue
	evicted   evicted
	closed    bool
}

// An Entry is an operation that asks to run.
type Entry struct {
	ID     string
	Method *wire.Method
	Digest string
	Cancel context.CancelFunc
}

// A Record is an admitted operation.
type Record struct {
	Entry
	ledger *Ledger

	running bool
	held    bool // its command still exists, so it must not be evicted
	lastUse time.Time

	// These are valid once it has finished.
	receipt *eipv1.Receipt
	failed  bool
	answer  []byte // nil if it was dropped to stay within Limits.BulkyBytes

	inSession, inDevice, inBulky place
}

// A Replay is the answer that an operation got the first time.
type Replay struct {
	Result proto.Message
	Err    error
}

// Begin admits an operation, which must then be finished or dropped. If it has
// run before, Begin returns its first answer, or unknown_outcome, instead of a Record.
func (l *Ledger) Begin(entry Entry) (*Record, *Replay, error) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.expire()
	switch earlier := l.records[entry.ID]; {
	case l.closed:
		return nil, nil, errClosed()
	case earlier == nil && entry.Method.GetLedger() == eipv1.LedgerClass_EVIDENCE:
		if replay, err := l.checkEvicted(entry); replay != nil || err != nil {
			return nil, replay, err
		}
	case earlier == nil: // it has no side effects, so running it again does no harm
	case earlier.Method != entry.Method || earlier.Digest != entry.Digest:
		return nil, nil, errConflict()
	case earlier.running:
		return nil, nil, wire.Errorf(eipv1.ErrorType_OPERATION_IN_PROGRESS, "the operation is still running: ask again later for its answer")
	default:
		earlier.touch()
		return nil, earlier.replay(), nil
	}
	if !l.makeRoom(entry.Method.GetSpareRecord()) {
		return nil, nil, wire.Errorf(eipv1.ErrorType_BUSY,
			"max_operation_records is used up by running operations and unreleased commands: release some")
	}
	r := &Record{Entry: entry, ledger: l, running: true, held: entry.Method.GetStartsCommand()}
	l.records[entry.ID] = r
	l.store.count++
	return r, nil, nil
}

func errClosed() error {
	return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
}

func errConflict() error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, "the operation ID belongs to another request: use a new one")
}

// spareRecords let a full Session still be inspected and drained.
const spareRecords = 1

func (l *Ledger) makeRoom(maySpare bool) bool {
	limits := l.store.limits
	for uint64(len(l.records)) >= limits.SessionRecords && l.evictable.oldest() != nil {
		l.evictable.oldest().evict()
	}
	for l.store.count >= limits.DeviceRecords && l.store.evictable.oldest() != nil {
		l.store.evictable.oldest().evict()
	}
	if maySpare {
		return uint64(len(l.records)) < limits.SessionRecords+spareRecords
	}
	return uint64(len(l.records)) < limits.SessionRecords && l.store.count < limits.DeviceRecords
}

// Drop forgets an operation whose answer is not kept for retries.
func (r *Record) Drop() {
	r.ledger.store.mu.Lock()
	defer r.ledger.store.mu.Unlock()
	r.remove()
}

// Finish stores an operation's answer, which is its result or its *eipv1.Error.
// leftCommand says whether the answer names a process or an output.
func (r *Record) Finish(answer proto.Message, receipt *eipv1.Receipt, leftCommand bool) {
	encoded, _ := proto.Marshal(answer) // nil on failure, for which replay returns unknown_outcome
	store := r.ledger.store
	store.mu.Lock()
	defer store.mu.Unlock()
	if r.ledger.closed {
		return
	}
	_, r.failed = answer.(*eipv1.Error)
	r.running, r.held, r.Cancel, r.receipt = false, r.held && leftCommand, nil, receipt
	store.keepAnswer(r, encoded)
	r.touch()
}

// Release lets the record of a command be evicted, now that nothing is left of the command.
func (l *Ledger) Release(id string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if r := l.records[id]; r != nil && r.held {
		r.held = false
		r.touch()
	}
}

// Cancel asks an operation to stop.
func (l *Ledger) Cancel(id string) eipv1.CancelStatus_Enum {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	switch r := l.records[id]; {
	case r == nil:
		return eipv1.CancelStatus_NOT_FOUND
	case r.running:
		r.Cancel()
		return eipv1.CancelStatus_CANCELLATION_REQUESTED
	default:
		return eipv1.CancelStatus_ALREADY_TERMINAL
	}
}

// Receipt returns a finished operation's receipt, which must not be modified, or nil.
func (l *Ledger) Receipt(id string) *eipv1.Receipt {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	r := l.records[id]
	if r == nil {
		return nil
	}
	r.touch()
	return r.receipt
}

// Close cancels what is running, and forgets everything.
func (l *Ledger) Close() {
	defer l.dropEvicted()
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.closed = true
	for _, r := range l.records {
		if r.running {
			r.Cancel()
		}
		r.remove()
	}
}

// touch makes r the last to be evicted, if it may be evicted at all.
func (r *Record) touch() {
	if !r.running && !r.held {
		r.lastUse = time.Now()
		r.ledger.evictable.moveToBack(&r.inSession, r)
		r.ledger.store.evictable.moveToBack(&r.inDevice, r)
	}
}

func (r *Record) remove() {
	l := r.ledger
	if l.records[r.ID] != r {
		return
	}
	delete(l.records, r.ID)
	l.store.count--
	l.store.dropAnswer(r)
	l.evictable.remove(&r.inSession)
	l.store.evictable.remove(&r.inDevice)
}

func (r *Record) replay() *Replay {
	failure := new(eipv1.Error)
	answer := proto.Message(failure)
	if !r.failed {
		answer = r.Method.NewResult()
	}
	switch {
	case r.answer == nil || proto.Unmarshal(r.answer, answer) != nil:
		failure = wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "the operation has run, but its answer was too large to keep this long: see the receipt")
		failure.Data.DispatchStage, failure.Data.Receipt = eipv1.DispatchStage_COMPLETED, r.receipt
		return &Replay{Err: failure}
	case r.failed:
		return &Replay{Err: failure}
	default:
		return &Replay{Result: answer}
	}
}
