// Package quota divides what a server has among its keys and sandboxes, so that none can take what the others need.
package quota

import (
	"errors"
	"fmt"
	"sync"
)

// A Share is the fraction of each total that one key may have.
type Share struct{ Parts, Whole int }

// Of leaves every key at least one.
func (s Share) Of(total int) int { return max(1, total*s.Parts/s.Whole) }

// A Holder names, for a message, whom a Bound applies to.
type Holder string

// The Holders, each within the one before.
const (
	Server  Holder = "the server"
	Key     Holder = "this key's share of the server"
	Traffic Holder = "the share of this key's sandboxes"
	Sandbox Holder = "this sandbox's share of the server"
	Public  Holder = "the share of this sandbox's public ports"
)

// A Bound is the most of some Unit that a Holder may have. Name tells Holders of one kind apart.
type Bound struct {
	Holder Holder
	Name   string
	Most   int
	Unit   string
}

// Check fails with a [*FullError] if amount is past b.
func (b Bound) Check(amount int) error {
	if amount > b.Most {
		return &FullError{b}
	}
	return nil
}

// A FullError refuses what may be had later.
type FullError struct{ Bound }

func (e *FullError) Error() string {
	return fmt.Sprintf("%s is full: it has room for %d %s", e.Holder, e.Most, e.Unit)
}

// IsFull reports whether err has a [*FullError].
func IsFull(err error) bool {
	_, is := errors.AsType[*FullError](err)
	return is
}

// A Ledger knows what has been taken under each Bound. Its zero value is ready, and it is safe for concurrent use.
type Ledger struct {
	mu    sync.Mutex
	taken map[Bound]int
}

// A Claim is what one piece of work has taken, under all of its bounds at once. It is safe for concurrent use.
type Claim struct {
	ledger *Ledger
	bounds []Bound
	// amount is under the ledger's lock.
	amount int
}

// Claim takes nothing yet.
func (l *Ledger) Claim(bounds ...Bound) *Claim { return &Claim{ledger: l, bounds: bounds} }

// Another returns an empty Claim with the same bounds, which is released by itself.
func (c *Claim) Another() *Claim { return c.ledger.Claim(c.bounds...) }

// Take adds amount to c, or fails with a [*FullError] and adds nothing.
func (c *Claim) Take(amount int) error {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	for _, bound := range c.bounds {
		if err := bound.Check(c.ledger.taken[bound] + amount); err != nil {
			return err
		}
	}
	c.add(amount)
	return nil
}

// Release gives back all that c has taken. It may then take more.
func (c *Claim) Release() {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.add(-c.amount)
}

// HandTo leaves all that c has taken to other, which has the same bounds.
func (c *Claim) HandTo(other *Claim) {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.amount, other.amount = 0, other.amount+c.amount
}

func (c *Claim) add(amount int) {
	l := c.ledger
	if c.amount += amount; l.taken == nil {
		l.taken = map[Bound]int{}
	}
	for _, bound := range c.bounds {
		if l.taken[bound] += amount; l.taken[bound] == 0 {
			delete(l.taken, bound)
		}
	}
}
