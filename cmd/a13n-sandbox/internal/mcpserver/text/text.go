// Package text turns bytes into what JSON can carry, and finds where they may be cut.
package text

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Escape returns data as valid UTF-8, with \xNN for each byte that is no part of a character.
func Escape(data []byte) (_ string, escaped bool) {
	if utf8.Valid(data) {
		return string(data), false
	}
	var out strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, data[0])
		} else {
			out.Write(data[:size])
		}
		data = data[size:]
	}
	return out.String(), true
}

// TrimPartialEnd drops the start of a character that the bytes after data might complete.
func TrimPartialEnd(data []byte) []byte {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				return data[:i]
			}
			break
		}
	}
	return data
}

// TrimPartialStart drops the end of a character that may have begun before data.
func TrimPartialStart(data []byte) []byte {
	for range utf8.UTFMax - 1 {
		if len(data) > 0 && !utf8.RuneStart(data[0]) {
			data = data[1:]
		}
	}
	return data
}
