// Package quote keeps words that are not ours from driving a terminal, or passing for other words.
package quote

import (
	"strconv"
	"strings"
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
