package policy

import (
	"strings"
	"unicode"
)

// maxText bounds the host, the rule and the request of a decision.
const maxText = 2 << 10

// Printable returns text as a decision may hold it: valid UTF-8 of at most maxText bytes, with "?" for each control character.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), maxText)], "?"))
}
