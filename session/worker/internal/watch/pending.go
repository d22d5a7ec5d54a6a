package watch

import (
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	created   = eipv1.Change_CREATED
	modified  = eipv1.Change_MODIFIED
	removed   = eipv1.Change_REMOVED
	overflow  = eipv1.Change_OVERFLOW
	cancelled = eipv1.Change_UNSPECIFIED

	maxPendingBytes = 4 << 20
	// eventBytes is roughly what a pending event costs besides its path.
	eventBytes = 64
)

type event struct {
	change    eipv1.Change_Enum
	path      string
	directory bool
}

// pending are the events not yet sent. Applying them in order gives the tree as it is now.
type pending struct {
	// lost is the event that replaces them all when there are too many.
	lost event

	events []event
	bytes  int
	// latest has, by path, the index of the event that a later one may merge with.
	latest map[string]int
}

func (p *pending) add(e event) {
	if len(p.events) > 0 && p.events[0].change == overflow {
		return // after an overflow the Host reads the whole tree again anyway
	}
	if i, ok := p.latest[e.path]; ok && (e.change == modified || !e.directory) {
		p.events[i].change = merge(p.events[i].change, e.change)
		return
	}
	if p.bytes += eventBytes + len(e.path); p.bytes > maxPendingBytes {
		p.overflow()
		return
	}
	p.events = append(p.events, e)
	if e.directory && e.change == removed {
		p.latest = nil // later events below this path must not merge with those before the removal
		return
	}
	if p.latest == nil {
		p.latest = map[string]int{}
	}
	p.latest[e.path] = len(p.events) - 1
}

func merge(earlier, later eipv1.Change_Enum) eipv1.Change_Enum {
	switch {
	case earlier == created && later == removed:
		return cancelled
	case earlier == created:
		return created
	case earlier == removed && later == created:
		return modified
	default:
		return later
	}
}

func (p *pending) overflow() { *p = pending{lost: p.lost, events: []event{p.lost}} }

func (p *pending) take() []event {
	events := p.events
	*p = pending{lost: p.lost}
	return slices.DeleteFunc(events, func(e event) bool { return e.change == cancelled })
}
