package history

import (
	"errors"
	"maps"
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A state is the result of applying a journal's records in order.
type state struct {
	settings
	timeline
	// moving is a move that has begun to write and has not ended, or nil.
	moving *intent
	// traffic has those of the hosts since the last step that have been written to the journal.
	traffic traffic
	// stored are the contents that the journal named when it was read.
	stored []storedContent
}

// A record is one item of the journal.
type record interface {
	code(*codec)
	// applyTo fails, and changes nothing, if the record cannot follow those that made s.
	applyTo(s *state) error
}

// The number of each kind of record, which is part of the format.
const (
	settingsKind = 1 + iota
	inventoryKind
	stepKind
	captionKind
	intentKind
	positionKind
	trafficKind
)

func kindOf(r record) byte {
	switch r.(type) {
	case *settings:
		return settingsKind
	case *inventory:
		return inventoryKind
	case *step:
		return stepKind
	case *caption:
		return captionKind
	case *intent:
		return intentKind
	case *traffic:
		return trafficKind
	default:
		return positionKind
	}
}

// newRecord returns nil for an unknown kind.
func newRecord(kind byte) record {
	switch kind {
	case settingsKind:
		return new(settings)
	case inventoryKind:
		return new(inventory)
	case stepKind:
		return new(step)
	case captionKind:
		return new(caption)
	case intentKind:
		return new(intent)
	case positionKind:
		return new(position)
	case trafficKind:
		return new(traffic)
	default:
		return nil
	}
}

var errOutOfPlace = errors.New("a record does not fit those before it")

// settings are those of history.start.
type settings struct {
	leftOut, turnHosts []string
	onPause            bool
	budget             int64
}

func (r *settings) code(c *codec) {
	list(c, &r.leftOut, c.text)
	list(c, &r.turnHosts, c.text)
	c.flag(&r.onPause)
	number(c, &r.budget)
}

func (r *settings) applyTo(s *state) error {
	if r.budget <= 0 || slices.ContainsFunc(r.leftOut, func(path string) bool { return !isCleanPath(path) }) {
		return errOutOfPlace
	}
	s.settings = *r
	return nil
}

// An inventory names contents whose bytes are in their packs.
type inventory struct{ contents []storedContent }

func (r *inventory) code(c *codec) {
	list(c, &r.contents, func(content *storedContent) {
		c.digest(&content.sum)
		number(c, &content.pack)
		number(c, &content.offset)
		number(c, &content.size)
	})
}

func (r *inventory) applyTo(s *state) error {
	s.stored = append(s.stored, r.contents...)
	return nil
}

// A caption is what a step is called. As a record, it replaces that of the current step.
type caption struct {
	cause       eipv1.StepCause_Enum
	label, base string
}

func (r *caption) code(c *codec) {
	number(c, &r.cause)
	c.text(&r.label)
	c.text(&r.base)
}

func (r *caption) applyTo(s *state) error {
	if s.current == nil {
		return errOutOfPlace
	}
	s.current.caption = *r
	return nil
}

func (r *step) code(c *codec) {
	number(c, &r.number)
	number(c, &r.first)
	number(c, &r.parent)
	number(c, &r.unixNano)
	r.caption.code(c)
	list(c, &r.hosts, c.host)
	list(c, &r.changes, c.change)
}

// applyTo makes the step the current one.
func (r *step) applyTo(s *state) error {
	isStart := r.number == 0 && len(s.steps) == 0
	if !isStart && (s.find(r.parent) == nil || r.number <= s.steps[len(s.steps)-1].number) {
		return errOutOfPlace
	}
	s.steps, s.current, s.next = append(s.steps, r), r, max(s.next, r.number+1)
	s.excused, s.moving, s.traffic = nil, nil, traffic{}
	return nil
}

// traffic records the hosts that belong to no step yet, so that they survive a restart.
type traffic struct{ hosts []host }

func (r *traffic) code(c *codec) { list(c, &r.hosts, c.host) }

func (r *traffic) applyTo(s *state) error {
	s.traffic = *r
	return nil
}

func (c *codec) host(h *host) {
	c.text(&h.name)
	c.flag(&h.isAllowed)
}

// An intent records a move before its first write, so that catchUp can finish it after a kill.
type intent struct {
	target uint64
	// redo becomes timeline.redo when the move ends.
	redo []uint64
	// draft is the name under which each entry is made, before it is renamed into place.
	draft string
}

func (r *intent) code(c *codec) {
	number(c, &r.target)
	list(c, &r.redo, func(n *uint64) { number(c, n) })
	c.text(&r.draft)
}

func (r *intent) applyTo(s *state) error {
	if s.find(r.target) == nil || !isDraftName(r.draft) {
		return errOutOfPlace
	}
	s.moving = r
	return nil
}

// A position records all of a timeline except its steps. It also marks the end of a move.
type position struct {
	current, next uint64
	redo          []uint64
	pins          []pin
	excused       []change
}

type pin struct {
	name string
	step uint64
}

func (t *timeline) position() *position {
	return &position{t.current.number, t.next, t.redo, slices.Clone(t.pins), slices.Collect(maps.Values(t.excused))}
}

func (r *position) code(c *codec) {
	number(c, &r.current)
	number(c, &r.next)
	list(c, &r.redo, func(n *uint64) { number(c, n) })
	list(c, &r.pins, func(p *pin) {
		c.text(&p.name)
		number(c, &p.step)
	})
	list(c, &r.excused, c.change)
}

func (r *position) applyTo(s *state) error {
	if s.find(r.current) == nil || slices.ContainsFunc(r.pins, func(p pin) bool { return s.find(p.step) == nil }) {
		return errOutOfPlace
	}
	s.current, s.next, s.redo, s.pins = s.find(r.current), max(s.next, r.next), r.redo, r.pins
	s.excused, s.moving = changeSet{}, nil
	for _, c := range r.excused {
		s.excused[c.path] = c
	}
	return nil
}
