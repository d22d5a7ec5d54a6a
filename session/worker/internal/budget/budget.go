// Package budget is a Session's share of one thing that the whole Device has a
// limited amount of. The daemon keeps the total, and lends from it.
package budget

import (
	"sync"

	"a13n-sandbox/session/internal/link/linkpb"
)

// A Lender holds the Device's total.
type Lender interface {
	// Lease returns 0, or between need and need+slack.
	Lease(resource linkpb.Resource, need, slack uint64) uint64
	Return(resource linkpb.Resource, amount uint64)
}

// A Budget keeps a little leased and unused, so that most charges cost no call to the Lender.
type Budget struct {
	resource     linkpb.Resource
	limit, slack uint64
	lender       Lender

	mu          sync.Mutex
	used, spare uint64
}

// New returns the Budget for one resource.
func New(resource linkpb.Resource, allowance *linkpb.Allowance, lender Lender) *Budget {
	return &Budget{resource: resource, limit: allowance.GetLimit(), slack: allowance.GetSlack(), spare: allowance.GetGranted(), lender: lender}
}

// Take charges n, or reports false and charges nothing. It may wait on other
// Sessions, which may be waiting on this one, so the caller must hold no lock.
func (b *Budget) Take(n uint64) bool {
	b.mu.Lock()
	if n > b.limit-b.used {
		b.mu.Unlock()
		return false
	}
	covered := min(n, b.spare)
	b.used += n
	b.spare -= covered
	b.mu.Unlock()
	if covered == n {
		return true
	}

	leased := b.lender.Lease(b.resource, n-covered, b.slack)
	b.mu.Lock()
	defer b.mu.Unlock()
	if leased == 0 {
		b.used -= n
		b.spare += covered
		return false
	}
	b.spare += covered + leased - n
	return true
}

// Give undoes a Take.
func (b *Budget) Give(n uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
	if b.spare += n; b.spare > 2*b.slack {
		b.lender.Return(b.resource, b.spare-b.slack)
		b.spare = b.slack
	}
}

// ReturnSpare gives the Lender all that is leased and unused, and tells how much that was.
func (b *Budget) ReturnSpare() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	spare := b.spare
	if spare > 0 {
		b.lender.Return(b.resource, spare)
		b.spare = 0
	}
	return spare
}

// Used returns how much is charged.
func (b *Budget) Used() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
