// Package quote keeps words that are not ours from driving a terminal, or passing for other words.
package quote

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Words joins them by spaces, and leaves plain ones as they are.
func Words(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = strconv.Quote(word); word != "" && quoted[i] == `"`+word+`"` && !strings.Contains(word, " ") {
			quoted[i] = word
		}
	}
	return strings.Join(quoted, " ")
}

// IfSet returns "" for an empty word.
func IfSet(word string) string {
	if word == "" {
		return ""
	}
	return Words(word)
}

// Shell is Words for a command that the user may paste: a shell takes each word as it is.
// A word that could drive a terminal is spelled out, and so no longer the same.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if strings.ContainsFunc(word, func(r rune) bool { return !strconv.IsPrint(r) }) {
			word = strconv.Quote(word)
		}
		if quoted[i] = word; word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/@=") != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Visible spells out whatever in a line would drive a terminal, reorder its text, or not show.
func Visible(line string) string {
	var text strings.Builder
	for line != "" {
		r, size := utf8.DecodeRuneInString(line)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&text, "<%02X>", line[0])
		case r < ' ' && r != '\t' || r == 0x7f:
			text.WriteString("^" + string(r^0x40))
		case r > unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&text, "<U+%04X>", r)
		default:
			text.WriteRune(r)
		}
		line = line[size:]
	}
	return text.String()
}
