package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

// A Request is for a new sandbox.
type Request struct {
	Terms
	Timeout time.Duration
	// Each is zero for the template's, or else the operator's default.
	MemoryBytes, Millicores uint64
}

type retryKey struct{ owner, key string }

// A creation has its member and err once done is closed.
type creation struct {
	done   chan struct{}
	member *Member
	err    error
}

// Create makes a sandbox from the Request's template. The work goes on if ctx ends, so that a retry finds its image built.
func (f *Fleet) Create(ctx context.Context, r Request) (*Member, error) {
	from, err := f.resolve(r.Owner, r.Template)
	if err != nil {
		return nil, err
	}
	return f.createFrom(ctx, r, from)
}

// Fork makes a sandbox with m's files and terms, and none of its processes.
func (m *Member) Fork(ctx context.Context, timeout time.Duration) (*Member, error) {
	r := Request{Terms: m.Lease().Terms, Timeout: timeout}
	r.RetryKey = ""
	return m.fleet.createFrom(ctx, r, source{spec: m.spec, copyOf: m.ID, changes: true})
}

func (f *Fleet) createFrom(ctx context.Context, r Request, from source) (*Member, error) {
	if err := f.checkTimeout(r.Timeout); err != nil {
		return nil, err
	}
	c, isFirst, err := f.reserve(retryKey{r.Owner, r.RetryKey})
	if err != nil {
		return nil, err
	}
	if isFirst {
		f.working.Go(func() {
			c.member, c.err = f.make(r, from)
			f.mu.Lock()
			defer f.mu.Unlock()
			if c.err != nil {
				f.taken[r.Owner]--
			}
			delete(f.creations, retryKey{r.Owner, r.RetryKey})
			close(c.done)
		})
	}
	select {
	case <-c.done:
		return c.member, c.err
	case <-ctx.Done():
		if r.RetryKey == "" {
			f.working.Go(func() { f.abandon(c) })
		}
		return nil, context.Cause(ctx)
	}
}

// abandon deletes a sandbox that nobody waits for, or can ask for again.
func (f *Fleet) abandon(c *creation) {
	if <-c.done; c.err == nil && c.member.Kill(f.ctx) == nil { // or else its timeout ends it
		f.Ended(c.member.ID, c.member.Lease().Owner, "deleted, since its client left before it was ready")
	}
}

func (f *Fleet) checkTimeout(timeout time.Duration) error {
	if timeout < 0 || timeout > f.Lifetime {
		return Refusal("a timeout is from 0 to %.0f seconds, the longest that the operator lets a sandbox last", f.Lifetime.Seconds())
	}
	return nil
}

// reserve takes a place for a new sandbox, unless an earlier request had the same key.
func (f *Fleet) reserve(key retryKey) (_ *creation, isFirst bool, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := &creation{done: make(chan struct{})}
	if key.key != "" {
		if earlier := f.creations[key]; earlier != nil {
			return earlier, false, nil
		}
		for _, m := range f.members {
			if l := m.Lease(); l.Owner == key.owner && l.RetryKey == key.key {
				c.member = m
				close(c.done)
				return c, false, nil
			}
		}
	}
	if err := f.checkRoom(key.owner, f.taken, f.MaxSandboxes, "sandboxes, paused ones included"); err != nil {
		return nil, false, err
	}
	if f.taken[key.owner]++; key.key != "" {
		f.creations[key] = c
	}
	return c, true, nil
}

// make stores the note last. So a kill leaves a sandbox that is ready, or one that the next Fleet deletes.
func (f *Fleet) make(r Request, from source) (*Member, error) {
	ctx, cancel := context.WithTimeoutCause(f.ctx, maxMakeTime, fmt.Errorf("the sandbox was not ready in %v", maxMakeTime))
	defer cancel()
	from.spec.MemoryBytes, from.spec.Millicores = cmp.Or(r.MemoryBytes, from.spec.MemoryBytes), cmp.Or(r.Millicores, from.spec.Millicores)
	err := f.applyNetwork(&from.spec, r.Network)
	if err != nil {
		return nil, err
	}
	spec := f.lasting(from.spec, time.Now())
	box, link, needsBoot := f.takeSpare(ctx, from)
	if box == nil {
		if box, err = f.start(ctx, r.Owner, spec, from.copyOf); err != nil {
			return nil, asRefusal(err)
		}
	}
	lease := Lease{Terms: r.Terms, AccessToken: newToken(), TrafficToken: newToken(), Expires: spec.Expires}
	lease.Defaults = r.over(from.defaults)
	m := f.newMember(box, lease)
	// Now, so that a header or an account that cannot be had fails the request that named it.
	if link != nil {
		err = m.adopt(ctx, link)
	} else if link, err = m.newLink(ctx); err == nil {
		needsBoot, err = true, from.furnish(ctx, link.Connection)
	}
	if err == nil && needsBoot {
		err = boot(ctx, link, m.ID, lease.Defaults)
	}
	if now := time.Now().UTC(); err == nil {
		lease.Started, lease.Ends = now, now.Add(r.Timeout)
		err = note{Lease: &lease}.store(ctx, box)
	}
	if err != nil {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		m.disconnect()
		return nil, errors.Join(err, box.Delete(ctx))
	}
	m.lease.Store(&lease)
	m.enter()
	f.foresee(from)
	return m, nil
}

// lasting returns spec with a Lifetime from start.
func (f *Fleet) lasting(spec sandbox.Spec, start time.Time) sandbox.Spec {
	spec.Expires = start.UTC().Add(f.Lifetime)
	return spec
}

// plan refuses a spec that passes the operator's ceiling.
func (f *Fleet) plan(ctx context.Context, spec sandbox.Spec) (sandbox.Plan, error) {
	ceiling := f.Ceiling
	ceiling.Images = []string{spec.Image} // resolve has judged it
	plan, err := f.Manager.Plan(ctx, spec, &ceiling)
	if _, isExcess := errors.AsType[*sandbox.ExcessError](err); err == nil || isExcess || sandbox.IsUnavailable(err) {
		return plan, err
	}
	return plan, &RequestError{err}
}

func (f *Fleet) checkCopies() error {
	if f.SavesOnlyWorkspace {
		return Refusal("snapshots, forks and template builds are not offered, since the %s driver saves only %s: use an image from a registry", f.Spec.Driver, sandbox.Workspace)
	}
	return nil
}

// start makes a sandbox that has no note yet: anew, or with the files of the one named copyOf.
func (f *Fleet) start(ctx context.Context, owner string, spec sandbox.Spec, copyOf string) (*sandbox.Sandbox, error) {
	plan, err := f.plan(ctx, spec)
	if err == nil && copyOf != "" {
		err = f.checkCopies()
	}
	if err != nil {
		return nil, err
	}
	starting := f.turnsOf(owner).starting
	if err := starting.enter(ctx); err != nil {
		return nil, err
	}
	defer starting.leave()
	if copyOf == "" {
		return f.Manager.Create(ctx, newID(), plan, nil)
	}
	original, err := f.Manager.Find(ctx, copyOf)
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil, errNoSandbox(copyOf)
	} else if err != nil {
		return nil, err
	}
	return original.CopyAs(ctx, newID(), plan)
}

// newID has letters and digits alone, since it is a part of a host name. It cannot be guessed, so a public port is open only to those who were told.
func newID() string { return "i" + strings.ToLower(rand.Text()[:20]) }

func newToken() string { return strings.ToLower(rand.Text() + rand.Text()) }

func (d Defaults) over(under Defaults) Defaults {
	variables := map[string]string{}
	maps.Copy(variables, under.Variables)
	maps.Copy(variables, d.Variables)
	return Defaults{variables, cmp.Or(d.User, under.User), cmp.Or(d.Directory, under.Directory)}
}
