package match

import (
	"fmt"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// What \d, \s and \w mean by Unicode's rules (UTS #18), as the inside of a class.
const (
	digits = `\p{Nd}`
	spaces = `\p{Z}\t-\r\x{85}`
	words  = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}` +
		`\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}` // circled and squared letters
)

// maxWideSets bounds the time in syntax.Parse, which cannot be interrupted.
// Each \w is some 800 ranges, and it folds the case of a range one character at a time.
const maxWideSets = 256

// isWord reports whether \w matches char.
func isWord(char rune) bool {
	return unicode.In(char, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc,
		unicode.Join_Control, unicode.Other_Alphabetic)
}

// widenEscapes spells out \d, \s, \w and their negations, which Go's parser
// takes for ASCII, and \u, which it lacks.
func widenEscapes(regex string) (string, error) {
	var out strings.Builder
	inClass, wideSets := false, 0
	for regex != "" {
		piece := regex[:pieceLength(regex, inClass)]
		regex = regex[len(piece):]
		if piece == `\w` || piece == `\W` || piece == `\S` || inClass && piece == "-" && startsWide(regex) {
			if wideSets++; wideSets > maxWideSets {
				return "", fmt.Errorf(`%w: it has more than %d of \w, \W, \S and ranges beyond ASCII`, ErrTooLarge, maxWideSets)
			}
		}
		switch {
		case piece == `\w` || piece == `\W`:
			piece = spellClass(words, piece == `\W`, inClass)
		case piece == `\d` || piece == `\D`:
			piece = spellClass(digits, piece == `\D`, inClass)
		case piece == `\s` || piece == `\S`:
			piece = spellClass(spaces, piece == `\S`, inClass)
		case piece == `\u` && strings.HasPrefix(regex, "{"):
			piece = `\x`
		case piece == `\u` && len(regex) >= 4:
			piece, regex = `\x{`+regex[:4]+"}", regex[4:]
		case piece[0] == '[':
			inClass = true
		case piece == "]":
			inClass = false
		}
		out.WriteString(piece)
	}
	return out.String(), nil
}

// startsWide reports whether regex may begin with a character beyond ASCII.
func startsWide(regex string) bool {
	return regex != "" && regex[0] >= utf8.RuneSelf || strings.HasPrefix(regex, `\x{`) || strings.HasPrefix(regex, `\u`)
}

// pieceLength returns how many bytes at the start of regex belong together.
func pieceLength(regex string, inClass bool) int {
	switch {
	case strings.HasPrefix(regex, `\Q`):
		if end := strings.Index(regex, `\E`); end >= 0 {
			return end + 2
		}
		return len(regex)
	case regex[0] == '\\':
		return min(2, len(regex))
	case inClass && strings.HasPrefix(regex, "[:"):
		if end := strings.Index(regex[2:], ":]"); end >= 0 {
			return end + 4
		}
	case !inClass && regex[0] == '[':
		// A ] that comes first is a member.
		return len(regex) - len(strings.TrimPrefix(strings.TrimPrefix(regex[1:], "^"), "]"))
	}
	return 1
}

func spellClass(members string, negated, inClass bool) string {
	switch {
	case !inClass && negated:
		return "[^" + members + "]"
	case !inClass:
		return "[" + members + "]"
	case negated:
		members = complement(members)
	}
	// \p{Cs} matches surrogates, which no text has. It keeps a - on either side from making a range.
	return `\p{Cs}` + members + `\p{Cs}`
}

// complement lists what members lacks, as classes cannot be nested.
func complement(members string) string {
	if members == digits {
		return `\P{Nd}`
	}
	class, _ := syntax.Parse("[^"+members+"]", syntax.Perl) // members is one of the constants
	var out strings.Builder
	for bounds := class.Rune; len(bounds) > 0; bounds = bounds[2:] {
		fmt.Fprintf(&out, `\x{%x}-\x{%x}`, bounds[0], bounds[1])
	}
	return out.String()
}
