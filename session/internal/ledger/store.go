package ledger

import (
	"container/list"
	"crypto/rand"
	"os"
	"sync"
	"time"
)

// Limits bound a Store.
type Limits struct {
	SessionRecords, DeviceRecords uint64
	// TTL is how long a finished record lasts after its last use.
	TTL time.Duration
	// BulkyBytes caps the large answers together. Past it the oldest are given up,
	// while their records stay and so still prevent a second run.
	BulkyBytes int
	// UnwrittenKeys caps the keys of evicted records that wait in memory while their files take
	// no writes. Past it those Ledgers admit no more side effects, as the alternative is a second run.
	UnwrittenKeys int
}

// An answer is bulky from this size on, as with long previews. The caps on records bound the others.
const bulkyAnswerBytes = 2 << 10

// A Store holds every Ledger of a Device, so that a new Session can evict another's oldest records.
type Store struct {
	limits  Limits
	newFile func() (*os.File, error)

	mu         sync.Mutex
	count      uint64
	evictable  queue
	bulky      queue
	bulkyBytes int
	unwritten  int
}

// NewStore returns an empty Store. newFile makes an empty file that vanishes when it is closed.
func NewStore(limits Limits, newFile func() (*os.File, error)) *Store {
	return &Store{limits: limits, newFile: newFile}
}

// NewLedger returns an empty Ledger for one Session.
func (s *Store) NewLedger() *Ledger {
	return &Ledger{store: s, records: map[string]*Record{}, evicted: evicted{salt: rand.Text()}}
}

// expire runs on use rather than on a timer, so that an idle daemon never wakes.
func (s *Store) expire() {
	for r := s.evictable.oldest(); r != nil && time.Since(r.lastUse) >= s.limits.TTL; r = s.evictable.oldest() {
		r.evict()
	}
}

func (s *Store) keepAnswer(r *Record, answer []byte) {
	if r.answer = answer; len(answer) < bulkyAnswerBytes {
		return
	}
	s.bulky.moveToBack(&r.inBulky, r)
	for s.bulkyBytes += len(answer); s.bulkyBytes > s.limits.BulkyBytes; {
		s.dropAnswer(s.bulky.oldest())
	}
}

func (s *Store) dropAnswer(r *Record) {
	if s.bulky.remove(&r.inBulky) {
		s.bulkyBytes -= len(r.answer)
	}
	r.answer = nil
}

// A queue orders records from the least recently used.
type queue struct{ records list.List }

// A place is a record's position in one queue. The zero value means that it is not queued.
type place struct{ element *list.Element }

func (q *queue) moveToBack(p *place, r *Record) {
	if p.element == nil {
		p.element = q.records.PushBack(r)
	}
	q.records.MoveToBack(p.element)
}

func (q *queue) remove(p *place) (wasQueued bool) {
	if p.element == nil {
		return false
	}
	q.records.Remove(p.element)
	p.element = nil
	return true
}

func (q *queue) oldest() *Record {
	if q.records.Len() == 0 {
		return nil
	}
	r, _ := q.records.Front().Value.(*Record)
	return r
}
