// Package wincmd spells the command lines of Windows, where a program gets one line and splits it itself.
package wincmd

import (
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLineUnits is what Windows takes in a command line, in UTF-16 and with its final NUL.
const maxLineUnits = 32767

// Join returns the line that CommandLineToArgvW and the C runtime split into arguments, if it follows a program's name.
func Join(arguments ...string) string {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		if quoted[i] = argument; argument == "" || strings.ContainsFunc(argument, needsQuotes) {
			quoted[i] = inQuotes(argument)
		}
	}
	return strings.Join(quoted, " ")
}

// needsQuotes has all that some program takes for white space.
func needsQuotes(r rune) bool { return r <= ' ' || r == '"' || r >= utf8.RuneSelf }

// inQuotes doubles the backslashes before a quote, the closing one included. The others are literal.
func inQuotes(argument string) string {
	var line strings.Builder
	line.WriteByte('"')
	backslashes := 0
	for _, c := range []byte(argument) {
		if c == '"' {
			line.WriteString(strings.Repeat(`\`, backslashes+1))
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
		line.WriteByte(c)
	}
	return line.String() + strings.Repeat(`\`, backslashes) + `"`
}

// CheckText says why text would not reach a program of Windows as it is, if so.
func CheckText(text string) error {
	switch {
	case !utf8.ValidString(text):
		return errors.New("it is not Unicode text")
	case strings.ContainsRune(text, 0):
		return errors.New("it has a NUL")
	case len(utf16.Encode([]rune(text))) >= maxLineUnits:
		return errors.New("it is too long, as Windows takes fewer than 32,767 characters")
	default:
		return nil
	}
}
