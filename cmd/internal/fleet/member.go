package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// resumedTimeout is that of a sandbox which traffic has resumed.
	resumedTimeout = 5 * time.Minute
	// retryPause is how long a sandbox that could not be ended is left alone.
	retryPause = 10 * time.Second
)

// A Member is one sandbox of a Fleet. It is safe for concurrent use.
type Member struct {
	// ID is also its name on the command line.
	ID string

	fleet *Fleet
	spec  sandbox.Spec
	// These two are stored under changing.
	lease atomic.Pointer[Lease]
	link  atomic.Pointer[Link]

	changing sync.Mutex
	box      *sandbox.Sandbox
	timer    *time.Timer
	isOver   bool
}

func (f *Fleet) newMember(box *sandbox.Sandbox, lease Lease) *Member {
	m := &Member{ID: box.Name, fleet: f, spec: box.Spec, box: box}
	m.lease.Store(&lease)
	return m
}

// enter lets requests find m, and its Deadline end it.
func (m *Member) enter() {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.timer = time.AfterFunc(time.Until(m.Deadline()), m.lapse)
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	m.fleet.members[m.ID] = m
}

// Lease returns the terms as they are now. The caller must not change its maps.
func (m *Member) Lease() Lease { return *m.lease.Load() }

// Spec returns what the sandbox was made with.
func (m *Member) Spec() sandbox.Spec { return m.spec }

// Deadline returns when the sandbox is next paused or deleted.
func (m *Member) Deadline() time.Time {
	switch l, expires := m.Lease(), m.expires(); {
	case !l.IsPaused() && l.Ends.Before(expires):
		return l.Ends
	case l.IsPaused() && l.Retention != nil && l.Paused.Add(*l.Retention).Before(expires):
		return l.Paused.Add(*l.Retention)
	default:
		return expires
	}
}

func (m *Member) expires() time.Time { return cmp.Or(m.Lease().Expires, m.spec.Expires) }

// change runs work while no other change is under way, and then stores the Lease that it leaves.
func (m *Member) change(ctx context.Context, work func(context.Context, *Lease) error) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	// A change that is left half done would not match what is stored.
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	if m.isOver {
		return errNoSandbox(m.ID)
	}
	next := m.Lease()
	err := work(ctx, &next)
	if err == nil && !m.isOver {
		if err = (note{Lease: &next}).store(ctx, m.box); err == nil {
			m.lease.Store(&next)
			m.timer.Reset(time.Until(m.Deadline()))
		}
	}
	return m.noteLoss(err)
}

// noteLoss drops a sandbox that something else has deleted, or that is lost. It is called under changing.
func (m *Member) noteLoss(err error) error {
	cause, gone := "deleted outside the server", errNoSandbox(m.ID)
	if errors.Is(err, sandbox.ErrLost) {
		cause, _, _ = strings.Cut(err.Error(), "\n") // the rest is advice for the command line
		gone = fmt.Errorf("%w: %s", gone, cause)
	} else if !errors.Is(err, sandbox.ErrNotFound) {
		return err
	}
	if !m.isOver {
		m.leave()
		m.fleet.Ended(m.ID, m.Lease().Owner, cause)
		if errors.Is(err, sandbox.ErrLost) {
			_ = m.box.Delete(m.fleet.ctx) // or its expiry does
		}
	}
	return gone
}

// checkExists takes a live connection for proof.
func (m *Member) checkExists(ctx context.Context) error {
	if link := m.link.Load(); link != nil && link.Context.Err() == nil {
		return nil
	}
	_, err := m.fleet.Manager.Find(ctx, m.ID)
	if errors.Is(err, sandbox.ErrNotFound) || errors.Is(err, sandbox.ErrLost) {
		m.changing.Lock()
		defer m.changing.Unlock()
		return m.noteLoss(err)
	}
	return nil
}

// leave is called under changing.
func (m *Member) leave() {
	m.isOver = true
	m.timer.Stop()
	m.disconnect()
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	delete(m.fleet.members, m.ID)
	m.fleet.taken[m.Lease().Owner]--
}

func (m *Member) release() {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.leave()
}

func (m *Member) disconnect() {
	if link := m.link.Swap(nil); link != nil {
		link.Close()
	}
}

// Kill deletes the sandbox.
func (m *Member) Kill(ctx context.Context) error { return m.change(ctx, m.kill) }

func (m *Member) kill(ctx context.Context, _ *Lease) error {
	removeFiles, err := m.box.DeleteThen(ctx)
	if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		return err
	}
	if m.leave(); err == nil {
		m.fleet.removeLater(removeFiles)
	}
	return nil
}

// removeLater waits for remove only while maxRemoving others run, so that files cannot pile up.
func (f *Fleet) removeLater(remove func()) {
	select {
	case f.removing <- struct{}{}:
		go func() {
			defer f.removing.leave()
			remove()
		}()
	default:
		remove()
	}
}

// lapse runs at the Deadline, which a change may have moved since.
func (m *Member) lapse() {
	cause := ""
	err := m.change(m.fleet.ctx, func(ctx context.Context, l *Lease) error {
		switch {
		case time.Now().Before(m.Deadline()):
			return nil
		case l.AutoPause && !l.IsPaused() && time.Now().Before(m.expires()):
			cause = "paused at its timeout"
			return m.pause(ctx, l, l.ColdPause)
		default:
			cause = "deleted at its timeout"
			return m.kill(ctx, l)
		}
	})
	if err == nil && cause != "" {
		m.fleet.Ended(m.ID, m.Lease().Owner, cause)
	} else if err != nil && !errors.Is(err, ErrNotFound) {
		m.fleet.Failed(fmt.Errorf("the sandbox %q has outlasted its timeout: %w", m.ID, err))
		m.timer.Reset(retryPause)
	}
}

// SetTimeout counts from now, and may shorten the sandbox's life.
func (m *Member) SetTimeout(ctx context.Context, timeout time.Duration) error {
	if err := m.fleet.checkTimeout(timeout); err != nil {
		return err
	}
	return m.change(ctx, func(_ context.Context, l *Lease) error {
		if l.IsPaused() {
			return ErrPaused
		}
		l.Ends = time.Now().UTC().Add(timeout)
		return nil
	})
}

// SetRetention says how long the sandbox lasts once it is paused. Nil is to the end of its lifetime.
func (m *Member) SetRetention(ctx context.Context, retention *time.Duration) error {
	return m.change(ctx, func(_ context.Context, l *Lease) error {
		l.Retention = retention
		return nil
	})
}

// Pause holds the processes still, or if cold ends them. It fails with ErrPaused for one that is paused.
func (m *Member) Pause(ctx context.Context, cold bool) error {
	return m.change(ctx, func(ctx context.Context, l *Lease) error {
		if l.IsPaused() {
			return ErrPaused
		}
		return m.pause(ctx, l, cold)
	})
}

// pause stores the Lease first. After a kill, a sandbox that is said to be paused may then run, and one that is said to run is never frozen.
func (m *Member) pause(ctx context.Context, l *Lease, cold bool) (err error) {
	before := *l
	l.Paused, l.Cold = time.Now().UTC(), cold
	if err := (note{Lease: l}).store(ctx, m.box); err != nil {
		return err
	}
	m.lease.Store(new(*l))
	if cold {
		err = m.box.Stop(ctx)
	} else {
		err = m.setPaused(ctx, true)
	}
	if m.disconnect(); err != nil {
		m.lease.Store(&before)
		return errors.Join(err, note{Lease: &before}.store(ctx, m.box))
	}
	return nil
}

func (m *Member) setPaused(ctx context.Context, paused bool) error {
	link, err := m.dial(ctx)
	if err == nil {
		_, err = link.Session.ProcessPause(ctx, &eipv1.ProcessPauseParams{Paused: paused})
	}
	return err
}

// Resume lets a paused sandbox go on, or if cold starts it without its processes. It reports whether it was paused.
// Either way the sandbox then lasts for timeout at least.
func (m *Member) Resume(ctx context.Context, timeout time.Duration, cold bool) (wasPaused bool, _ error) {
	if err := m.fleet.checkTimeout(timeout); err != nil {
		return false, err
	}
	err := m.change(ctx, func(ctx context.Context, l *Lease) error {
		if ends := time.Now().UTC().Add(timeout); l.IsPaused() || ends.After(l.Ends) {
			l.Ends = ends
		}
		if wasPaused = l.IsPaused(); !wasPaused {
			return nil
		}
		cold, l.Paused, l.Cold = cold || l.Cold, time.Time{}, false
		if !cold {
			return m.setPaused(ctx, false)
		} else if err := m.box.Stop(ctx); err != nil {
			return err
		}
		m.disconnect()
		if _, err := m.dial(ctx); err != nil {
			return errors.Join(err, m.box.Stop(ctx)) // since it stays paused
		}
		return nil
	})
	return wasPaused, err
}

// Connect returns the sandbox's connection, which the Fleet closes. It fails with ErrPaused, unless traffic may resume the sandbox.
func (m *Member) Connect(ctx context.Context) (*Link, error) {
	if l := m.Lease(); l.IsPaused() && l.AutoResume {
		if _, err := m.Resume(ctx, min(resumedTimeout, m.fleet.Lifetime), false); err != nil {
			return nil, err
		}
	}
	if link := m.link.Load(); link != nil && link.Context.Err() == nil && !m.Lease().IsPaused() {
		return link, nil
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if m.isOver {
		return nil, errNoSandbox(m.ID)
	} else if m.Lease().IsPaused() {
		return nil, ErrPaused
	}
	link, err := m.dial(ctx)
	return link, m.noteLoss(err)
}

// dial starts a sandbox that has stopped, as all have after the machine's restart, and runs its startScript. It is called under changing.
func (m *Member) dial(ctx context.Context) (*Link, error) {
	if link := m.link.Load(); link != nil && link.Context.Err() == nil {
		return link, nil
	}
	found, err := m.fleet.Manager.Find(ctx, m.ID)
	if err != nil {
		return nil, err
	} else if found.State == sandbox.Running {
		return m.newLink(ctx)
	}
	// The client may leave, but no later one would know that the script has yet to run.
	ctx = context.WithoutCancel(ctx)
	link, err := m.newLink(ctx)
	if err != nil {
		return nil, err
	}
	return link, boot(ctx, link, m.ID, m.Lease().Defaults)
}

func (m *Member) newLink(ctx context.Context) (*Link, error) {
	connection, err := m.box.Connect(ctx, sandbox.Use{Commands: true})
	if err != nil {
		return nil, err
	}
	link := linkOver(connection)
	return link, m.adopt(ctx, link)
}

// adopt makes link m's, or closes it.
func (m *Member) adopt(ctx context.Context, link *Link) error {
	if headers := m.Lease().Network.Headers; headers != nil {
		if err := supplyHeaders(ctx, link.Session, headers); err != nil {
			link.Close()
			return err
		}
	}
	m.link.Store(link)
	return nil
}
