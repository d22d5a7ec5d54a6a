// Package quota counts what Sessions use against their own caps and the Device's.
package quota

import "sync"

// A Pool is a capped count. What is taken from it is taken from its parent too.
type Pool struct {
	parent *Pool

	mu          sync.Mutex
	used, limit uint64
}

// New returns a Pool with no parent.
func New(limit uint64) *Pool { return &Pool{limit: limit} }

// Child returns a Pool that draws on p.
func (p *Pool) Child(limit uint64) *Pool { return &Pool{parent: p, limit: limit} }

// Take charges n, or reports false and charges nothing.
func (p *Pool) Take(n uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n > p.limit-p.used || p.parent != nil && !p.parent.Take(n) {
		return false
	}
	p.used += n
	return true
}

// Give undoes a Take. It never gives more than p took, so a child cannot free its siblings' share.
func (p *Pool) Give(n uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n = min(n, p.used)
	p.used -= n
	if p.parent != nil {
		p.parent.Give(n)
	}
}

// Close gives back everything, and makes every later Take fail.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.parent != nil {
		p.parent.Give(p.used)
	}
	p.used, p.limit = 0, 0
}

// Used returns how much is charged.
func (p *Pool) Used() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}
