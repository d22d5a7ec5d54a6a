package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/quota"
)

const (
	// reclaimPatience bounds how long takeFromOthers waits for the other workers, in total.
	reclaimPatience = 2 * time.Second
	// slackShares is the divisor of a Device's total that gives one worker's slack.
	slackShares = 256
	// askedForSlack is how many workers are asked for their slack before any is asked to evict.
	askedForSlack = 16
)

// A lender holds the Device's total of each resource that commands use, and
// lends it to workers as they need it.
type lender struct {
	resources []resource // by linkpb.Resource

	mu        sync.Mutex
	borrowers map[*borrower]struct{}
}

type resource struct {
	device *quota.Pool
	limit  Quota
	// slack is what a worker may have beyond its need, so that most commands cost no call.
	slack uint64
}

// isPlentiful reports whether there is enough left to lend slack.
func (r resource) isPlentiful() bool { return r.device.Used() < r.limit.Device/2 }

func newLender(limits Limits) *lender {
	l := &lender{borrowers: map[*borrower]struct{}{}}
	for _, q := range []Quota{
		linkpb.Resource_RESOURCE_PROCESSES:       limits.Processes,
		linkpb.Resource_RESOURCE_PROCESS_RECORDS: limits.ProcessRecords,
		linkpb.Resource_RESOURCE_SPOOL_OBJECTS:   limits.SpoolObjects,
		linkpb.Resource_RESOURCE_SPOOL_BYTES:     limits.SpoolBytes,
	} {
		l.resources = append(l.resources, resource{quota.New(q.Device), q, min(q.Session, q.Device/slackShares)})
	}
	return l
}

// A borrower records what one worker holds from the lender.
type borrower struct {
	lender *lender
	link   *link.Link
	held   []*quota.Pool // by linkpb.Resource
}

// open returns a new borrower, and the allowances to send to its worker.
func (l *lender) open(worker *link.Link) (*borrower, []*linkpb.Allowance) {
	b := &borrower{lender: l, link: worker}
	var allowances []*linkpb.Allowance
	for _, r := range l.resources {
		// The worker applies the Session's limit exactly. This one only bounds a worker that lies.
		held := r.device.Child(max(r.limit.Session, 3*r.limit.Session))
		if r.isPlentiful() {
			held.Take(r.slack)
		}
		b.held = append(b.held, held)
		allowances = append(allowances, &linkpb.Allowance{Limit: r.limit.Session, Slack: r.slack, Granted: held.Used()})
	}
	return b, allowances
}

// join lets other borrowers reclaim from b. Its worker must have finished its set-up.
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
	if !b.knows(r) || need > b.lender.resources[r].limit.Session {
		return new(linkpb.Leased), nil
	}
	if !b.held[r].Take(need) && !b.takeFromOthers(ctx, r, need) {
		return new(linkpb.Leased), nil
	}
	if slack := min(request.GetSlack(), b.lender.resources[r].slack); b.lender.resources[r].isPlentiful() && b.held[r].Take(slack) {
		need += slack
	}
	return &linkpb.Leased{Amount: need}, nil
}

// takeFromOthers asks the other workers, largest holder first, to give up
// their slack and then to evict finished commands, until need can be taken.
func (b *borrower) takeFromOthers(ctx context.Context, r linkpb.Resource, need uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	others := b.lender.holders(r, b)
	// A worker that does not answer has given nothing, which Take then shows.
	reclaim := func(from []holder, evict uint64) bool {
		for _, other := range from {
			if ctx.Err() != nil {
				break
			}
			_ = other.link.Call(ctx, &linkpb.Reclaim{Resource: r, Amount: evict}, new(linkpb.Done))
			if b.held[r].Take(need) {
				return true
			}
		}
		return false
	}
	return reclaim(others[:min(len(others), askedForSlack)], 0) || reclaim(others, need)
}

// A holder is a worker, and how much it had of one resource.
type holder struct {
	link   *link.Link
	amount uint64
}

// holders lists the workers other than except that hold any of r, largest holder first.
func (l *lender) holders(r linkpb.Resource, except *borrower) (found []holder) {
	l.mu.Lock()
	for b := range l.borrowers {
		if amount := b.held[r].Used(); amount > 0 && b != except {
			found = append(found, holder{b.link, amount})
		}
	}
	l.mu.Unlock()
	slices.SortFunc(found, func(x, y holder) int { return cmp.Compare(y.amount, x.amount) })
	return found
}

func (b *borrower) giveBack(notice *linkpb.Return) {
	if b.knows(notice.GetResource()) {
		b.held[notice.GetResource()].Give(notice.GetAmount())
	}
}
