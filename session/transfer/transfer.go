// Package transfer moves a file's bytes between a carrier and a descriptor that
// the Session's worker opened. It knows no carrier: each reads from or writes to
// an attached Transfer in its own way.
package transfer

import (
	"errors"
	"fmt"
	"os"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Reset is why a transfer ended without success.
type Reset struct {
	Status wire.ResetStatus
	Cause  string
}

func (r *Reset) Error() string { return "the transfer was reset: " + r.Cause }

// Resetf returns a Reset.
func Resetf(status wire.ResetStatus, format string, args ...any) *Reset {
	return &Reset{Status: status, Cause: fmt.Sprintf(format, args...)}
}

// AsReset returns the Reset in err's chain. Any other error is an internal one.
func AsReset(err error) *Reset {
	if reset, ok := errors.AsType[*Reset](err); ok {
		return reset
	}
	return Resetf(wire.ResetInternal, "%v", err)
}

// asError words a reset for a call that finds the transfer gone.
func (r *Reset) asError() error {
	switch r.Status {
	case wire.ResetExpired:
		return wire.Errorf(eipv1.ErrorType_TIMEOUT, "%v", r)
	case wire.ResetSource:
		return wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "%v", r).WithHint(eipv1.RetryHint_AFTER_REFRESH)
	case wire.ResetLimit:
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "%v", r).WithHint(eipv1.RetryHint_AFTER_CAPACITY)
	default:
		return wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "%v", r)
	}
}

// A state only ever moves forward.
type state int

const (
	opened state = iota
	attached
	ended // every byte has moved
	committing
	succeeded // closed or committed
	failed
)

// A Transfer is one download or upload. The carrier that attached it calls Send
// or Receive, and then End, from one goroutine.
type Transfer struct {
	table   *Table
	handle  string
	upload  bool
	stream  bool
	file    *os.File
	start   int64  // of a download, in the file
	limit   uint64 // the most that may move
	expires time.Time
	digest  *digest // the carrier's until End; nil for a stream, and after skip_digest
	// failure is closed on a reset, and discarded once its stage file is gone or its work has ended.
	failure, discarded chan struct{}

	// These are under the table's lock.
	state      state
	offset     uint64
	staged     uint64 // charged to the StagedBytes quota
	sum        string // valid from ended on
	reset      *Reset // valid when failed
	discardErr error  // valid after discarded
	lastUse    time.Time
	timer      *time.Timer
}

// IsUpload reports which way the bytes go.
func (t *Transfer) IsUpload() bool { return t.upload }

// Failed is closed when the transfer is reset, by either side.
func (t *Transfer) Failed() <-chan struct{} { return t.failure }

// Err returns the *Reset of a failed transfer, or nil.
func (t *Transfer) Err() error {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	if t.reset == nil {
		return nil
	}
	return t.reset
}

// Offset returns how many bytes have moved.
func (t *Transfer) Offset() uint64 {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	return t.offset
}

func (t *Transfer) moved(n int) {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	t.offset += uint64(n)
	t.lastUse = time.Now()
}

// End says that every byte has moved, which makes the transfer ready to be
// closed or committed. Its error is a *Reset.
func (t *Transfer) End() error {
	if t.stream && t.upload {
		t.halfClose()
	}
	// Before a commit, no copy of a writable descriptor may be left here.
	closeErr := t.file.Close()
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	switch {
	case t.state != attached:
		return t.fail(Resetf(wire.ResetProtocol, "it ended twice"))
	case closeErr != nil:
		return t.fail(Resetf(wire.ResetSource, "cannot close the file: %v", errors.Unwrap(closeErr)))
	}
	t.state, t.lastUse = ended, time.Now()
	if t.stream {
		t.timer.Reset(time.Until(t.deadline()))
	} else {
		t.sum = t.digest.sum()
	}
	return nil
}

// Fail resets the transfer, unless its commit has begun or it is over. It
// returns the first reset that the transfer had, or else reset.
func (t *Transfer) Fail(reset *Reset) *Reset {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	return t.fail(reset)
}

// Committed reports whether an upload's commit has begun, after which a reset means nothing.
func (t *Transfer) Committed() bool {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	return t.upload && (t.state == committing || t.state == succeeded)
}

func (t *Transfer) fail(reset *Reset) *Reset {
	if t.state >= committing {
		if t.reset != nil {
			return t.reset
		}
		return reset
	}
	t.reset = reset
	t.finish(failed)
	close(t.failure)
	t.cleanUp(true)
	return reset
}

// cleanUp closes the file, and has the worker finish the stream or discard the stage. It does so in the background, without the table's lock.
func (t *Transfer) cleanUp(aborted bool) {
	t.table.cleanups.Go(func() {
		defer close(t.discarded)
		switch {
		case t.stream:
			// Tell the worker before closing the pipe, or it would take an abort for a normal end of the stream.
			_ = t.file.SetDeadline(time.Now())
			t.discardErr = t.table.files.FinishStream(t.handle, aborted)
			_ = t.file.Close()
		case t.upload:
			_ = t.file.Close() // may wait for a write
			t.discardErr = t.table.files.DiscardStage(t.handle)
		default:
			_ = t.file.Close()
		}
	})
}

// finish frees everything but the record, which answers late calls.
func (t *Transfer) finish(last state) {
	t.state, t.lastUse = last, time.Now()
	t.timer.Stop()
	if t.stream {
		t.table.quotas.Streams.Give(1)
	} else {
		t.table.release(t.upload, t.staged)
	}
	t.table.finished = append(t.table.finished, t)
}

func (t *Transfer) deadline() time.Time {
	if idle := t.lastUse.Add(t.table.limits.Idle); idle.Before(t.expires) {
		return idle
	}
	return t.expires
}

// checkExpiry runs when the timer fires. Activity only updates lastUse, so the timer is set again here if time is left.
func (t *Transfer) checkExpiry() {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	if t.neverExpires() {
		return
	}
	if left := time.Until(t.deadline()); left <= 0 {
		_ = t.fail(Resetf(wire.ResetExpired, "it sat idle, or took longer than its timeout"))
	} else if t.state < committing {
		t.timer.Reset(left)
	}
}
