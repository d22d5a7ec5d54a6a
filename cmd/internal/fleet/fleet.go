// Package fleet keeps the sandboxes that a server lends to programs: who owns each, until when, and a connection to it.
//
// All that a Fleet knows is stored with each sandbox, so one that is opened after a kill goes on where the last one stopped.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/quota"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// MadeBy marks the sandboxes of any Fleet, and markLabel has the Mark of one.
	MadeBy    = "api"
	markLabel = "server"

	// maxStarting sandboxes of one owner are made at once. More would only slow each other.
	maxStarting = 16
	// maxRemoving sandboxes have their files removed after their kill has been answered.
	maxRemoving = 8
	// maxMakeTime includes the pull or the build of an image.
	maxMakeTime = 30 * time.Minute
)

// What a request can fail with, beside a [*RequestError], a [*quota.FullError] and a [*sandbox.ExcessError].
var (
	ErrNotFound = errors.New("was not found")
	ErrPaused   = errors.New("the sandbox is paused")
)

// A RequestError is the caller's fault.
type RequestError struct{ error }

// Refusal returns a RequestError.
func Refusal(format string, args ...any) error { return &RequestError{fmt.Errorf(format, args...)} }

// Options are the operator's choices.
type Options struct {
	// Manager has only the driver of Spec, so that no request waits for another.
	Manager *sandbox.Manager
	// Mark is the same at each start. It tells this Fleet's sandboxes from those of another that shares its container engine.
	Mark string
	// Spec has the driver and the limits of a sandbox that asks for none.
	Spec sandbox.Spec
	// SavesOnlyWorkspace is the driver's. A snapshot, fork or build would then lack files without a word, and so is refused.
	SavesOnlyWorkspace bool
	// Ceiling has no Images, which AllowsImage judges.
	Ceiling sandbox.Ceiling
	// AllowsImage also reports whether the operator has named the image's registry, which may then be private and get a login.
	AllowsImage func(reference string) (isNamed bool, _ error)
	// Lifetime is the most that a sandbox lasts, paused or not. Its daemon keeps to that with no server running.
	Lifetime                   time.Duration
	MaxSandboxes, MaxSnapshots int
	// Share is each owner's, of those two and of what builds use.
	Share   quota.Share
	Uploads Uploads
	// Ended hears of each sandbox that no request has ended, and Failed of what goes wrong outside any request.
	Ended  func(id, owner, cause string)
	Failed func(error)
}

// A Fleet is safe for concurrent use.
type Fleet struct {
	Options
	// ctx outlasts any request, and ends at Close.
	ctx    context.Context
	cancel context.CancelFunc
	// building has a place for each build that runs, and removing for each sandbox whose files are going.
	building, removing semaphore
	working            sync.WaitGroup
	// naming is held while snapshots get or lose names.
	naming sync.Mutex

	mu        sync.Mutex
	members   map[string]*Member
	snapshots map[string]*Snapshot
	// builds has the oldest first.
	builds []*Build
	// creations has those that are under way and have a retry key.
	creations map[retryKey]*creation
	turns     map[string]turns
	// taken counts the members, and those that are being made.
	taken, pendingSnapshots tally
	// spare is nil, or has a place that no member needs. lastSource is the latest member's.
	spare      *spare
	lastSource source
}

// Open finds the sandboxes of earlier Fleets, and ends those whose time has passed. No other may be open. The caller closes it.
func Open(ctx context.Context, o Options) (*Fleet, error) {
	f := &Fleet{
		Options: o, turns: map[string]turns{}, taken: tally{}, pendingSnapshots: tally{},
		building: make(semaphore, maxBuilding), removing: make(semaphore, maxRemoving),
		members: map[string]*Member{}, snapshots: map[string]*Snapshot{}, creations: map[retryKey]*creation{},
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	boxes, err := o.Manager.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, box := range boxes {
		if box.MadeBy != MadeBy {
			continue
		} else if err := f.recover(ctx, box); err != nil {
			o.Failed(fmt.Errorf("the sandbox %q cannot be served: %w", box.Name, err))
		}
	}
	return f, nil
}

func (f *Fleet) recover(ctx context.Context, box *sandbox.Sandbox) error {
	note, err := readNote(box)
	switch {
	case err != nil:
		return err
	case note == nil && box.Kept == nil && box.Labels[markLabel] != f.Mark:
		// It is another Fleet's, which has the note. A driver that keeps notes itself shows them to every Fleet.
	case note == nil: // nobody has been told of it
		return box.Delete(ctx)
	case note.Snapshot != nil:
		note.Snapshot.Spec = box.Spec
		f.snapshots[note.Snapshot.ID] = note.Snapshot
	default:
		f.mu.Lock()
		f.taken[note.Lease.Owner]++
		f.mu.Unlock()
		f.newMember(box, *note.Lease).enter()
	}
	return nil
}

// Close ends what is being made or built, and leaves the sandboxes running.
func (f *Fleet) Close() {
	f.cancel()
	f.working.Wait()
	for _, m := range f.All() {
		m.release()
	}
	for range maxRemoving {
		f.removing <- struct{}{}
	}
}

// All returns the sandboxes of every owner, in no order.
func (f *Fleet) All() []*Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.members))
}

// Lookup returns the sandbox with that ID whoever owns it, or nil.
func (f *Fleet) Lookup(id string) *Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[id]
}

// Find fails in the same way for another owner's sandbox as for none.
func (f *Fleet) Find(ctx context.Context, owner, id string) (*Member, error) {
	m := f.Lookup(id)
	if m == nil || m.Lease().Owner != owner {
		return nil, errNoSandbox(id)
	} else if err := m.checkExists(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

func errNoSandbox(id string) error { return fmt.Errorf("the sandbox %.64q %w", id, ErrNotFound) }

// List returns the owner's sandboxes, in no order.
func (f *Fleet) List(ctx context.Context, owner string) []*Member {
	return slices.DeleteFunc(f.All(), func(m *Member) bool { return m.Lease().Owner != owner || m.checkExists(ctx) != nil })
}
