package daemon

import (
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/daemon/audit"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
	"a13n-sandbox/session/transfer"
)

const workerDied = "its worker process died, perhaps killed by a command"

// A tenancy is a Session's row in the Device's table: who holds it, and until when.
type tenancy struct {
	*session.Session
	terms
	opened time.Time
	trail  *trail // nil without an audit log
	// accompanying is held while a companion is found or opened, so that an account gets only one.
	accompanying sync.Mutex

	// These are under the Device's lock.
	owner      *Connection // nil while detached
	epoch      uint64
	ready      bool
	lastUse    time.Time
	graceUntil time.Time // zero unless its owner was lost and the dialect has a grace
	timer      *time.Timer
}

// terms are what was agreed when the Session opened.
type terms struct {
	name          string   // empty unless others may find it
	primary       *tenancy // nil unless this is a companion
	opener        audit.Principal
	onBehalf      *eipv1.OnBehalf // nil unless its Host has said
	boundary      session.Boundary
	version       eipv1.Version_Enum
	commands      bool
	history       bool
	idleMs        uint64
	maxLifetimeMs uint64 // zero for none
}

// milliseconds saturates at some 290 years.
func milliseconds(ms uint64) time.Duration {
	return time.Duration(min(ms, uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
}

// add makes owner the holder of a new Session.
func (d *Device) add(s *session.Session, agreed terms, trail *trail, owner *Connection) (*tenancy, error) {
	now := time.Now()
	t := &tenancy{Session: s, terms: agreed, opened: now, trail: trail, owner: owner, epoch: 1, lastUse: now}
	d.log.Info("session opened", zap.String("session", s.ID()))

	d.mu.Lock()
	defer d.mu.Unlock()
	namesake := d.named(t.name)
	d.sessions[s.ID()] = t
	t.timer = time.AfterFunc(milliseconds(t.idleMs), func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.checkExpiry(t)
	})
	d.busy.Go(func() {
		<-s.Gone()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.end(t, workerDied)
	})
	if d.closing || owner.ctx.Err() != nil {
		d.end(t, "nobody was left to be told of it")
		return nil, errShuttingDown()
	}
	if namesake != nil {
		d.end(t, "its name was taken")
		return nil, errNameTaken(t.name)
	}
	d.checkExpiry(t)
	return t, nil
}

// checkExpiry ends t or sets its timer. Calls only update lastUse, since resetting the timer would slow each of them.
// The caller holds the lock.
func (d *Device) checkExpiry(t *tenancy) {
	if d.sessions[t.ID()] != t {
		return
	}
	left, why := milliseconds(t.idleMs)-time.Since(t.lastUse), "it sat idle for longer than idle_timeout_ms"
	if lifetime := milliseconds(t.maxLifetimeMs) - time.Since(t.opened); t.maxLifetimeMs > 0 && lifetime < left {
		left, why = lifetime, "it reached max_lifetime_ms"
	}
	if grace := time.Until(t.graceUntil); !t.graceUntil.IsZero() && grace < left {
		left, why = grace, "no Host attached within disconnect_grace_ms"
	}
	if left > 0 {
		t.timer.Reset(left)
	} else {
		d.end(t, why)
	}
}

// end takes t off the table and starts to close it. The caller holds the lock.
func (d *Device) end(t *tenancy, why string) {
	if d.sessions[t.ID()] != t {
		return
	}
	delete(d.sessions, t.ID())
	d.ended.add(t.ID(), why)
	t.timer.Stop()
	for _, other := range d.sessions {
		if other.primary == t {
			d.end(other, "the Session that it was opened in has ended")
		}
	}
	d.busy.Go(func() {
		d.log.Info("session closed", zap.String("session", t.ID()), zap.String("reason", why), zap.Error(t.Close()))
		d.trimmer.Released()
	})
}

// endIfLost keeps a Host that was told to open a new Session from finding the old one alive.
func (d *Device) endIfLost(t *tenancy) {
	if t.IsLost() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.end(t, workerDied)
	}
}

// find needs the lock.
func (d *Device) find(id string) (*tenancy, error) {
	if t := d.sessions[id]; t != nil {
		return t, nil
	}
	if why := d.ended.why(id); why != "" {
		return nil, wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session has ended, because %s: open a new one", why)
	}
	return nil, wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "there is no such Session: open one")
}

// named returns the Session of that name, or nil. It needs the lock.
func (d *Device) named(name string) *tenancy {
	if name == "" {
		return nil
	}
	for _, t := range d.sessions {
		if t.name == name {
			return t
		}
	}
	return nil
}

// checkHolder returns an error if c may not use t under epoch. The caller holds the Device's lock.
func (t *tenancy) checkHolder(c *Connection, epoch uint64) error {
	switch {
	case epoch != 0 && epoch != t.epoch:
		return wire.Errorf(eipv1.ErrorType_CONFLICT, "the Session's owner epoch is %d: another owner has attached", t.epoch)
	case t.owner != c:
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is not attached to this connection: call session.attach")
	default:
		return nil
	}
}

// checkClaim is checkHolder for session.attach. Only a greater epoch takes a Session from a live owner.
func (t *tenancy) checkClaim(c *Connection, epoch uint64) error {
	switch {
	case epoch != 0 && epoch <= t.epoch:
		return wire.Errorf(eipv1.ErrorType_CONFLICT, "to attach takes an owner epoch greater than %d", t.epoch)
	case epoch == 0 && t.owner != nil && t.owner != c:
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "another connection holds the Session")
	default:
		return nil
	}
}

// handOver gives t to owner, or to nobody. Transfers do not survive it. The caller holds the Device's lock.
func (t *tenancy) handOver(owner *Connection) {
	t.owner, t.graceUntil = owner, time.Time{}
	t.Transfers().FailAll(transfer.Resetf(wire.ResetCancelled, "its Session was detached or taken over"))
}

// endReasons remembers why the most recent Sessions ended, for the error to a Host that still calls one.
type endReasons struct {
	ring [256]struct{ id, why string }
	next int
}

func (e *endReasons) add(id, why string) {
	e.ring[e.next].id, e.ring[e.next].why = id, why
	e.next = (e.next + 1) % len(e.ring)
}

func (e *endReasons) why(id string) string {
	for i := range e.ring {
		if e.ring[i].id == id {
			return e.ring[i].why
		}
	}
	return ""
}
