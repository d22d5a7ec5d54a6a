package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/quota"
)

// reclaimPatience is how long one Session's shortage waits on all the others.
const reclaimPatience = 2 * time.Second

// A lender holds the Device's total of each resource that commands use, and
// lends it to workers as they need it.
type lender struct {
	resources []resource // by linkpb.Resource

	mu        sync.Mutex
	borrowers map[*borrower]struct{}
}

type resource struct {
	device              *quota.Pool
	sessionLimit, slack uint64
}

func newLender(limits Limits) *lender {
	l := &lender{borrowers: map[*borrower]struct{}{}}
	for _, q := range []Quota{
		linkpb.Resource_RESOURCE_PROCESSES:       limits.Processes,
		linkpb.Resource_RESOURCE_PROCESS_RECORDS: limits.ProcessRecords,
		linkpb.Resource_RESOURCE_SPOOL_OBJECTS:   limits.SpoolObjects,
		linkpb.Resource_RESOURCE_SPOOL_BYTES:     limits.SpoolBytes,
	} {
		// All Sessions' slack together is a quarter of the total, and can be reclaimed.
		l.resources = append(l.resources, resource{quota.New(q.Device), q.Session, min(q.Session, q.Device/limits.Sessions/4)})
	}
	return l
}

// A borrower is one worker's account with the lender.
type borrower struct {
	lender *lender
	link   *link.Link
	held   []*quota.Pool // by linkpb.Resource
}

// open returns a new account, and what to tell its worker.
func (l *lender) open(worker *link.Link) (*borrower, []*linkpb.Allowance) {
	b := &borrower{lender: l, link: worker}
	var allowances []*linkpb.Allowance
	for _, r := range l.resources {
		// The worker applies the Session's limit exactly. This one only bounds a worker that lies.
		held := r.device.Child(max(r.sessionLimit, 3*r.sessionLimit))
		held.Take(r.slack)
		b.held = append(b.held, held)
		allowances = append(allowances, &linkpb.Allowance{Limit: r.sessionLimit, Slack: r.slack, Granted: held.Used()})
	}
	return b, allowances
}

// join makes the account one to reclaim from, which takes a worker that is set up.
func (b *borrower) join() {
	b.lender.mu.Lock()
	defer b.lender.mu.Unlock()
	b.lender.borrowers[b] = struct{}{}
}

func (b *borrower) close() {
	b.lender.mu.Lock()
	defer b.lender.mu.Unlock()
	delete(b.lender.borrowers, b)
	for _, held := range b.held {
		held.Close()
	}
}

func (b *borrower) knows(r linkpb.Resource) bool { return r >= 0 && int(r) < len(b.held) }

func (b *borrower) lease(ctx context.Context, request *linkpb.Lease) (*linkpb.Leased, error) {
	r, need := request.GetResource(), request.GetNeed()
	if !b.knows(r) || need > b.lender.resources[r].sessionLimit {
		return new(linkpb.Leased), nil
	}
	if !b.held[r].Take(need) && !b.takeFromOthers(ctx, r, need) {
		return new(linkpb.Leased), nil
	}
	if slack := min(request.GetSlack(), b.lender.resources[r].slack); b.held[r].Take(slack) {
		need += slack
	}
	return &linkpb.Leased{Amount: need}, nil
}

// takeFromOthers has the other workers, the richest first, give up their slack
// and then their finished commands, until need can be taken.
func (b *borrower) takeFromOthers(ctx context.Context, r linkpb.Resource, need uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	b.lender.mu.Lock()
	others := slices.Collect(maps.Keys(b.lender.borrowers))
	b.lender.mu.Unlock()
	slices.SortFunc(others, func(x, y *borrower) int { return cmp.Compare(y.held[r].Used(), x.held[r].Used()) })
	for _, evict := range []uint64{0, need} {
		for _, other := range others {
			if other == b || other.held[r].Used() == 0 || ctx.Err() != nil {
				continue
			}
			// A worker that does not answer has given nothing, which Take then shows.
			_ = other.link.Call(ctx, &linkpb.Reclaim{Resource: r, Amount: evict}, new(linkpb.Done))
			if b.held[r].Take(need) {
				return true
			}
		}
	}
	return false
}

func (b *borrower) giveBack(notice *linkpb.Return) {
	if b.knows(notice.GetResource()) {
		b.held[notice.GetResource()].Give(notice.GetAmount())
	}
}
