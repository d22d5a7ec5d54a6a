package console

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const esc = 0x1b

type inputKind uint8

const (
	// key is a character that the user has pressed, however the terminal spells it.
	// What is pasted, the mouse, and keys that are no character have the zero kind.
	key inputKind = iota + 1
	// inert is the release of a key, or a modifier by itself.
	inert
	// reply is the terminal's answer to a program.
	reply
)

// An input is one thing that the terminal has sent.
type input struct {
	kind inputKind
	raw  []byte
	// letter is a key's, in lower case. With control, it is that of the key on a US keyboard, if the terminal tells.
	letter  rune
	control bool
}

// A decoder tells the user's keys from all else that a terminal sends. It never takes a part of
// a sequence for a key, however late that part comes: replies have letters in them.
type decoder struct {
	// unfinished is the start of a sequence, of which flush has already returned the first given bytes.
	unfinished []byte
	given      int
	inPaste    bool
}

func (d *decoder) decode(data []byte) (inputs []input) {
	for data = slices.Concat(d.unfinished, data); len(data) > 0; {
		in, length := firstInput(data)
		if length == 0 {
			break
		}
		switch string(data[:length]) {
		case "\x1b[200~":
			d.inPaste = true
		case "\x1b[201~":
			d.inPaste = false
		}
		if d.inPaste || d.given > 0 && in.kind != reply {
			in = input{}
		}
		given := min(d.given, length)
		in.raw, data, d.given = data[given:length], data[length:], d.given-given
		inputs = append(inputs, in)
	}
	d.unfinished = data
	return inputs
}

// isHolding reports whether flush has something to return.
func (d *decoder) isHolding() bool { return len(d.unfinished) > d.given }

// flush stops waiting for the rest of a sequence. The Escape key looks like the start of one.
func (d *decoder) flush() input {
	in := input{raw: d.unfinished[d.given:]}
	if len(d.unfinished) == 1 && d.unfinished[0] == esc && !d.inPaste {
		in.kind, in.letter = key, esc
	}
	d.given = len(d.unfinished)
	return in
}

func isControl(r rune) bool { return r < ' ' }

// firstInput returns a length of zero if data ends within the input.
func firstInput(data []byte) (_ input, length int) {
	switch c := rune(data[0]); {
	case c == esc:
		return firstSequence(data)
	case isControl(c):
		return input{kind: key, letter: unicode.ToLower(c + '@'), control: true}, 1
	case !utf8.FullRune(data):
		return input{}, 0
	}
	r, length := utf8.DecodeRune(data)
	return input{kind: key, letter: unicode.ToLower(r)}, length
}

func firstSequence(data []byte) (_ input, length int) {
	const mouseReport = len("\x1b[M") + 3
	whole := func(length int) (input, int) {
		if len(data) < length {
			return input{}, 0
		}
		// No terminal puts a control character in a sequence, so that is a key which follows one with Alt.
		if end := bytes.IndexFunc(data[1:length], isControl); end >= 0 {
			length = end + 1
		}
		return input{}, length
	}
	switch {
	case len(data) == 1:
		return input{}, 0
	case bytes.HasPrefix(data, []byte("\x1b[M")):
		if len(data) < mouseReport {
			return input{}, 0
		}
		return input{}, mouseReport
	case data[1] == '[':
		end := bytes.IndexFunc(data[2:], func(r rune) bool { return r < ' ' || r > '?' }) + 2
		if end < 2 {
			return input{}, 0
		} else if isControl(rune(data[end])) {
			return input{}, end
		}
		return parseCommand(string(data[2:end]), data[end]), end + 1
	case data[1] == ']', data[1] == 'P':
		return firstString(data)
	case data[1] == 'O':
		return whole(3)
	default:
		return whole(2)
	}
}

func firstString(data []byte) (_ input, length int) {
	switch end := bytes.IndexFunc(data[2:], isControl) + 2; {
	case end < 2, data[end] == esc && end+1 == len(data):
		return input{}, 0
	case data[end] == '\a':
		return input{kind: reply}, end + 1
	case data[end] == esc && data[end+1] == '\\':
		return input{kind: reply}, end + 2
	default:
		return input{}, end
	}
}

// parseCommand knows keys as the kitty keyboard protocol and xterm's modifyOtherKeys spell them.
func parseCommand(body string, final byte) input {
	fields := append(strings.Split(body, ";"), "", "")
	switch {
	case strings.HasPrefix(body, "?"), strings.IndexByte("Rcnty", final) >= 0:
		return input{kind: reply}
	case final == 'u':
		return parseKey(fields[0], fields[1])
	case final == '~' && fields[0] == "27":
		return parseKey(fields[2], fields[1])
	default:
		return input{}
	}
}

// parseKey takes "CODE:SHIFTED:BASE" and "MODIFIERS:EVENT", in which all but CODE may be absent.
func parseKey(codes, modifiers string) input {
	const (
		shift, control, locks       = 1, 4, 64 | 128
		release                     = 3
		firstLock, lastLock         = 57358, 57360
		firstModifier, lastModifier = 57441, 57454
	)
	part := func(field string, index int) int {
		number, _ := strconv.Atoi(append(strings.Split(field, ":"), "", "")[index])
		return number
	}
	code, held := part(codes, 0), max(part(modifiers, 0)-1, 0)&^(shift|locks)
	switch {
	case part(modifiers, 1) == release, firstLock <= code && code <= lastLock, firstModifier <= code && code <= lastModifier:
		return input{kind: inert}
	case held&^control != 0:
		return input{}
	case held == control && part(codes, 2) != 0 && code != prefixLetter:
		code = part(codes, 2)
	}
	return input{kind: key, letter: unicode.ToLower(rune(code)), control: held == control}
}

// prefixLetter, with Control, starts each of the console's own keys.
const prefixLetter = ']'

// isPrefix also takes Ctrl-5, which a terminal sends as Ctrl-] unless a program has asked it to tell them apart.
// It is the one to press on a keyboard that has no key for ].
func (in input) isPrefix() bool {
	return in.kind == key && in.control && (in.letter == prefixLetter || in.letter == '5')
}
