package match

import (
	"context"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxCacheBytes is roughly the size at which a dfa drops its cached states.
const maxCacheBytes = 2 << 20

// These are the inputs of a dfa that are not characters.
const (
	endOfLine rune = -1 - iota
	// finalCR is the CR of a CRLF, before which $ matches.
	finalCR
)

// A neighbour is all that an assertion needs to know about the character on one side.
type neighbour byte

const (
	noChar neighbour = iota
	wordChar
	otherChar
)

// A state is the set of instructions that wait for the next character.
type state struct {
	// key is the previous neighbour, and then the instructions' numbers in order.
	key string
	// The transitions worked out so far.
	ascii  [utf8.RuneSelf]*state
	others map[rune]*state
}

// A dfa tells whether a line has a match. It builds the states that the text calls for.
type dfa struct {
	program *syntax.Prog
	// matched and failed end a run. They never gain transitions.
	start, matched, failed *state
	states                 map[string]*state
	cacheBytes             int

	// Scratch space of step.
	seen          []bool
	stack, passed []uint32
}

func newDFA(program *syntax.Prog) *dfa {
	d := &dfa{program: program, matched: new(state), failed: new(state), seen: make([]bool, len(program.Inst))}
	d.forget()
	return d
}

func (d *dfa) forget() {
	d.states, d.cacheBytes = map[string]*state{}, 0
	d.start = d.state(noChar, nil)
}

// matches reports whether line, with its LF if it has one, has a match. It
// gives up, with false, once ctx ends.
func (d *dfa) matches(ctx context.Context, line []byte) bool {
	crlf := false
	if n := len(line); n > 1 && line[n-1] == '\n' && line[n-2] == '\r' {
		line, crlf = line[:n-2], true
	} else if n > 0 && line[n-1] == '\n' {
		line = line[:n-1]
	}
	s := d.start
	for i := 0; i < len(line); {
		if b := line[i]; b < utf8.RuneSelf && s.ascii[b] != nil {
			s, i = s.ascii[b], i+1
			continue
		}
		char, size := utf8.DecodeRune(line[i:])
		if s, i = d.next(ctx, s, char), i+size; s == d.matched || s == d.failed {
			return s == d.matched
		}
	}
	if crlf {
		s = d.next(ctx, s, finalCR)
	}
	return d.next(ctx, s, endOfLine) == d.matched
}

func (d *dfa) next(ctx context.Context, s *state, char rune) *state {
	if s == d.matched || s == d.failed {
		return s
	}
	// No line contains an LF, so its slot in the table is used for endOfLine.
	slot := char
	if char == endOfLine {
		slot = '\n'
	}
	inTable := 0 <= slot && slot < utf8.RuneSelf
	if inTable && s.ascii[slot] != nil {
		return s.ascii[slot]
	}
	if next := s.others[char]; next != nil {
		return next
	}
	if ctx.Err() != nil {
		return d.failed
	}
	if d.cacheBytes > maxCacheBytes {
		d.forget()
	}
	next := d.step(s, char)
	if inTable {
		s.ascii[slot] = next
		return next
	}
	if s.others == nil {
		s.others = map[rune]*state{}
	}
	s.others[char] = next
	d.cacheBytes += 32
	return next
}

// step runs the instructions of s, and a new attempt at a match, over one input.
func (d *dfa) step(s *state, char rune) *state {
	following := otherChar
	if isWord(char) {
		following = wordChar
	}
	holds := assertions(neighbour(s.key[0]), following, char == endOfLine || char == finalCR)
	if char == finalCR {
		char = '\r'
	}
	clear(d.seen)
	d.stack, d.passed = append(d.stack[:0], uint32(d.program.Start)), d.passed[:0]
	for numbers := []byte(s.key[1:]); len(numbers) > 0; numbers = numbers[4:] {
		d.stack = append(d.stack, binary.NativeEndian.Uint32(numbers))
	}
	for len(d.stack) > 0 {
		number := d.stack[len(d.stack)-1]
		if d.stack = d.stack[:len(d.stack)-1]; d.seen[number] {
			continue
		}
		d.seen[number] = true
		switch inst := &d.program.Inst[number]; inst.Op {
		case syntax.InstMatch:
			return d.matched
		case syntax.InstAlt, syntax.InstAltMatch:
			d.stack = append(d.stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			d.stack = append(d.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				d.stack = append(d.stack, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if inst.MatchRune(char) {
				d.passed = append(d.passed, inst.Out)
			}
		case syntax.InstFail:
		}
	}
	if char == endOfLine {
		return d.failed
	}
	slices.Sort(d.passed)
	return d.state(following, slices.Compact(d.passed))
}

// assertions returns those that hold between two neighbours.
func assertions(previous, following neighbour, atEnd bool) syntax.EmptyOp {
	holds := syntax.EmptyNoWordBoundary
	if (previous == wordChar) != (following == wordChar) {
		holds = syntax.EmptyWordBoundary
	}
	if previous == noChar {
		holds |= syntax.EmptyBeginLine | syntax.EmptyBeginText
	}
	if atEnd {
		holds |= syntax.EmptyEndLine | syntax.EmptyEndText
	}
	return holds
}

// state returns the one state with these instructions.
func (d *dfa) state(previous neighbour, numbers []uint32) *state {
	key := append(make([]byte, 0, 128), byte(previous))
	for _, number := range numbers {
		key = binary.NativeEndian.AppendUint32(key, number)
	}
	s := d.states[string(key)]
	if s == nil {
		s = &state{key: string(key)}
		d.states[s.key] = s
		d.cacheBytes += len(s.key) + 8*len(s.ascii)
	}
	return s
}
