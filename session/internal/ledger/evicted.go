package ledger

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"os"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// batchKeys is how many keys gather in memory before they are written out.
const batchKeys = 1024

// evicted is what a Ledger keeps of the operations whose records are gone: enough
// that none runs again. The Store's lock guards it.
type evicted struct {
	// salt keeps a Host from choosing IDs that share a bucket.
	salt string
	// unwritten has the keys that are not in table yet.
	unwritten map[key]fingerprint
	table     table // has no file before the first batch
	// writeAt is the size of unwritten at which to write again after a failure.
	writeAt  int
	writeErr error
	writing  bool
	writer   sync.WaitGroup
}

func (e *evicted) keyOf(id string) key {
	digest := sha256.Sum256([]byte(e.salt + id))
	digest[0] |= 1
	return key(digest[:])
}

func (e Entry) fingerprint() fingerprint {
	digest := sha256.Sum256([]byte(e.Method.GetName() + e.Digest))
	return fingerprint(digest[:])
}

// evict removes a finished record, and keeps its key.
func (r *Record) evict() {
	r.remove()
	l, e := r.ledger, &r.ledger.evicted
	if e.unwritten == nil {
		e.unwritten = map[key]fingerprint{}
	}
	e.unwritten[e.keyOf(r.ID)] = r.fingerprint()
	l.store.unwritten++
	if len(e.unwritten) >= max(batchKeys, e.writeAt) {
		l.startWriting()
	}
}

// checkEvicted refuses an operation that has run, although it has no record. It
// needs l.admitting, and the Store's lock, which it releases while it reads the file.
func (l *Ledger) checkEvicted(entry Entry) (*Replay, error) {
	e := &l.evicted
	if len(e.unwritten) == 0 && e.table.file == nil {
		return nil, nil
	}
	k := e.keyOf(entry.ID)
	request, found := e.unwritten[k]
	var err error
	if written := e.table; !found && written.file != nil {
		l.store.mu.Unlock()
		request, found, _, err = written.find(k)
		l.store.mu.Lock()
	}
	switch {
	case l.closed:
		return nil, errClosed()
	case err != nil:
		return nil, wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "cannot tell whether the operation has run before: %v", err)
	case found && request != entry.fingerprint():
		return nil, errConflict()
	case found:
		failure := wire.Errorf(eipv1.ErrorType_UNKNOWN_OUTCOME, "the operation was received before and is not run again, but its answer is no longer kept")
		failure.Data.DispatchStage = eipv1.DispatchStage_UNKNOWN
		return &Replay{Err: failure}, nil
	case len(e.unwritten) > 2*batchKeys && l.store.unwritten >= l.store.limits.UnwrittenKeys && !entry.Method.GetSpareRecord():
		l.startWriting()
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "the IDs of %d past operations cannot be stored in the daemon's runtime directory (%v): "+
			"make room there, or open a new Session", len(e.unwritten), cmp.Or(e.writeErr, os.ErrDeadlineExceeded))
	default:
		return nil, nil
	}
}

// startWriting moves keys to the file in the background, so that no call waits for the disk.
func (l *Ledger) startWriting() {
	e := &l.evicted
	if e.writing {
		return
	}
	e.writing = true
	e.writer.Go(func() {
		l.store.mu.Lock()
		defer l.store.mu.Unlock()
		var err error
		for err == nil && !l.closed && len(e.unwritten) >= batchKeys {
			err = l.writeBatch()
		}
		if e.writing, e.writeErr, e.writeAt = false, err, 0; err != nil {
			e.writeAt = len(e.unwritten) + batchKeys
		} else {
			// Copy the map, since a map never shrinks.
			e.unwritten = maps.Collect(maps.All(e.unwritten))
		}
	})
}

// writeBatch needs the Store's lock, which it releases while it writes.
func (l *Ledger) writeBatch() (err error) {
	e := &l.evicted
	batch, target := make(map[key]fingerprint, batchKeys), e.table
	for k, request := range e.unwritten {
		if batch[k] = request; len(batch) == batchKeys {
			break
		}
	}

	l.store.mu.Unlock()
	if target.file == nil {
		target.file, err = l.store.newFile()
	}
	written := make([]key, 0, len(batch))
	for k, request := range batch {
		if err != nil {
			break
		}
		if err = target.add(k, request); err == nil {
			written = append(written, k)
		}
	}
	l.store.mu.Lock()

	e.table = target
	for _, k := range written {
		delete(e.unwritten, k)
	}
	l.store.unwritten -= len(written)
	return err
}

// dropEvicted frees the keys and the file of a closed Ledger. The caller does not hold the lock.
func (l *Ledger) dropEvicted() {
	e := &l.evicted
	e.writer.Wait()
	l.store.mu.Lock()
	file := e.table.file
	l.store.unwritten -= len(e.unwritten)
	e.unwritten, e.table = nil, table{}
	l.store.mu.Unlock()
	if file != nil {
		_ = file.Close() // it has no name, so this discards it
	}
}
