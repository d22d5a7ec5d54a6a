package match

import (
	"bytes"
	"context"
	"iter"
)

// A Matcher runs a Query. It is not safe for concurrent use.
type Matcher struct {
	needles []needle
	// found has the place of each needle's next occurrence in the current text.
	found []int
	dfa   *dfa
}

// NewMatcher returns a Matcher, which gets faster as it is used.
func (q *Query) NewMatcher() *Matcher {
	return &Matcher{needles: q.needles, found: make([]int, len(q.needles)), dfa: newDFA(q.program)}
}

// Lines yields the offset at which each matching line begins. It ends early once ctx does.
func (m *Matcher) Lines(ctx context.Context, text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range m.found {
			m.found[i] = -1
		}
		for from := 0; from < len(text) && ctx.Err() == nil; {
			at := m.candidate(ctx, text, from)
			if at == len(text) {
				return
			}
			start := from + bytes.LastIndexByte(text[from:at], '\n') + 1
			from = LineEnd(text, at)
			if m.matches(ctx, text[start:from], start == 0) && !yield(start) {
				return
			}
		}
	}
}

// LineEnd returns the offset just past the line that contains text[at].
func LineEnd(text []byte, at int) int {
	if i := bytes.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(text)
}

// candidate returns a position in the next line that may match, or len(text).
func (m *Matcher) candidate(ctx context.Context, text []byte, from int) int {
	if len(m.needles) == 0 {
		return from
	}
	nearest := len(text)
	for i := range m.needles {
		if m.found[i] < from {
			m.found[i] = m.needles[i].find(ctx, text, from)
		}
		nearest = min(nearest, m.found[i])
	}
	return nearest
}

func (m *Matcher) matches(ctx context.Context, line []byte, isFirst bool) bool {
	// A byte order mark is content, but must not hide the first line from ^.
	if isFirst {
		if rest, ok := bytes.CutPrefix(line, []byte("\uFEFF")); ok && m.dfa.matches(ctx, rest) {
			return true
		}
	}
	return m.dfa.matches(ctx, line)
}
