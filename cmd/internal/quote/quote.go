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
