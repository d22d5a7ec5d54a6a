package target

import (
	"errors"
	"fmt"
	"strings"
)

// splitWords splits a command as a POSIX shell would, honouring quotes and
// backslashes. What a shell would go on to expand or interpret is refused,
// rather than passed on to mean something else.
func splitWords(command string) ([]string, error) {
	var (
		words  []string
		word   strings.Builder
		inWord bool
		quote  byte // the one that is open
	)
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
			word.WriteByte(c)
		case c == '\\':
			if i++; i == len(command) {
				return nil, errors.New("the command ends in a backslash")
			}
			if command[i] == '\n' {
				continue
			}
			if quote != 0 && !isOneOf(command[i], "$`\"\\") {
				word.WriteByte(c)
			}
			word.WriteByte(command[i])
			inWord = true
		case isOneOf(c, "$`"), quote == 0 && (isOneOf(c, "|&;<>()\n") || !inWord && isOneOf(c, "~#")):
			return nil, fmt.Errorf("no shell runs the command, so %q would do nothing: put a backslash before it, or use sh -c", c)
		case quote != 0:
			word.WriteByte(c)
		case isOneOf(c, `'"`):
			quote, inWord = c, true
		case !isOneOf(c, " \t"):
			word.WriteByte(c)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is never closed", quote)
	}
	if inWord {
		words = append(words, word.String())
	}
	if len(words) == 0 {
		return nil, errors.New("the command is empty")
	}
	return words, nil
}

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }
