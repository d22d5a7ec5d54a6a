package screen

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	esc = 0x1b
	bel = 0x07
	// maxSequenceBytes bounds what is kept of a sequence that has not ended. A longer one is dropped.
	maxSequenceBytes = 8 << 10
)

type kind uint8

const (
	// dropped is what is malformed, and each string but an operating system command.
	dropped kind = iota
	character
	control
	escape
	// command is a control sequence, which starts with ESC [.
	command
	// system is an operating system command, which starts with ESC ].
	system
)

// A token is one character or sequence, by ECMA-48. It is valid only during its visit.
type token struct {
	kind kind
	raw  []byte
	// name is that of an escape or a command: its bytes less the introducer and the numbers, such as "?h".
	name string
	// body has a command's numbers, or the text of an operating system command.
	body string
}

// numbers returns a command's, of which one that is absent is zero. There is at least one.
func (t token) numbers() (numbers []int) {
	for field := range strings.SplitSeq(t.body, ";") {
		number, _ := strconv.Atoi(field)
		numbers = append(numbers, number)
	}
	return numbers
}

// A scanner splits a stream into tokens, wherever its writes are cut.
type scanner struct{ unfinished []byte }

func (s *scanner) scan(data []byte, visit func(token)) {
	if len(s.unfinished) > 0 {
		data = append(s.unfinished, data...)
	}
	for len(data) > 0 {
		t, length := firstToken(data)
		if length == 0 {
			break
		}
		if t.raw == nil {
			t.raw = data[:length]
		}
		if data = data[length:]; t.kind != dropped && length <= maxSequenceBytes {
			visit(t)
		}
	}
	switch {
	case len(data) <= maxSequenceBytes:
		s.unfinished = append(s.unfinished[:0], data...)
	case opensString(data[1]):
		s.unfinished = []byte{esc, '_', data[len(data)-1]} // a string that is dropped whole, whose end may have begun
	default:
		s.unfinished = nil
	}
}

func opensString(c byte) bool { return strings.IndexByte("]P_^Xk", c) >= 0 }

// firstToken returns a length of zero if data ends within the token.
func firstToken(data []byte) (_ token, length int) {
	switch c := data[0]; {
	case c == esc && len(data) == 1, !utf8.FullRune(data):
		return token{}, 0
	case c == esc && data[1] == '[':
		return firstCommand(data)
	case c == esc && opensString(data[1]):
		return firstString(data)
	case c == esc:
		end := skip(data, 1, ' ', '/')
		return finish(data, end, token{kind: escape, name: string(data[1:min(end+1, len(data))])})
	case c < ' ' || c == 0x7f:
		return token{kind: control}, 1
	}
	switch r, length := utf8.DecodeRune(data); {
	case r == utf8.RuneError:
		return token{kind: character, raw: []byte(string(utf8.RuneError))}, length
	case 0x80 <= r && r < 0xa0: // terminals take these for ESC and a letter
		return token{}, length
	default:
		return token{kind: character}, length
	}
}

// skip returns the first position from start whose byte lies outside low to high.
func skip(data []byte, start int, low, high byte) int {
	for start < len(data) && low <= data[start] && data[start] <= high {
		start++
	}
	return start
}

// finish returns t if a final byte is at end.
func finish(data []byte, end int, t token) (_ token, length int) {
	switch {
	case end == len(data):
		return token{}, 0
	case data[end] < '0' || data[end] > '~':
		return token{}, end
	default:
		return t, end + 1
	}
}

func firstCommand(data []byte) (_ token, length int) {
	const longestNumber = 5 // some terminals count up to any number that they are given
	numbersStart := skip(data, 2, '<', '?')
	numbersEnd := skip(data, numbersStart, '0', ';')
	end := skip(data, numbersEnd, ' ', '?')
	if end == len(data) {
		return token{}, 0
	}
	t := token{kind: command, name: string(data[2:numbersStart]) + string(data[numbersEnd:end+1]), body: string(data[numbersStart:numbersEnd])}
	for i := 0; i < len(t.body); i++ {
		if skip(data, numbersStart+i, '0', '9')-(numbersStart+i) > longestNumber {
			t.kind = dropped
			break
		}
	}
	return finish(data, end, t)
}

func firstString(data []byte) (_ token, length int) {
	end := bytes.IndexAny(data[2:], "\a\x1b\x18\x1a") + 2
	switch {
	case end < 2, data[end] == esc && end+1 == len(data):
		return token{}, 0
	case data[end] == bel:
		length = end + 1
	case data[end] == esc && data[end+1] == '\\':
		length = end + 2
	default:
		return token{}, end
	}
	if data[1] != ']' {
		return token{}, length
	}
	return token{kind: system, body: string(data[2:end])}, length
}
