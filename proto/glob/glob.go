package glob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxBytes      = 16 << 10
	maxExpansions = 256
)

// A Glob is a pattern in EIP's syntax: one Pattern for each expansion of its braces.
type Glob []Pattern

// Parse parses a glob. The error says what is wrong with it.
func Parse(text string) (Glob, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", maxBytes)
	}
	if strings.Contains(text, `\`) {
		return nil, errors.New("it has a backslash; put a special character in brackets instead, as in [*]")
	}
	var shared Pattern // holds the classes of every expansion
	tokens, err := shared.tokenize([]rune(text))
	if err != nil {
		return nil, err
	}
	expansions, err := expandBraces(tokens)
	if err != nil {
		return nil, err
	}
	glob := make(Glob, len(expansions))
	for i, tokens := range expansions {
		glob[i] = Pattern{classes: shared.classes, anchored: slices.Contains(tokens, '/')}
		if len(tokens) > 0 && tokens[0] == '/' {
			tokens = tokens[1:]
		}
		if len(tokens) == 0 {
			return nil, errors.New("it is empty")
		}
		if !starsAreValid(tokens) {
			return nil, errors.New("** must be a whole segment, as in a/**/b")
		}
		glob[i].setTokens(tokens)
	}
	return glob, nil
}

// Match reports whether g matches the relative path. It gives up, with false, once ctx ends.
func (g Glob) Match(ctx context.Context, path string) bool {
	return slices.ContainsFunc(g, func(p Pattern) bool { return ctx.Err() == nil && p.Match(path) })
}

// Reaches reports whether g may match something below the directory dir.
func (g Glob) Reaches(dir string) bool {
	return slices.ContainsFunc(g, func(p Pattern) bool { return p.reaches(dir) })
}

func (p *Pattern) tokenize(text []rune) ([]token, error) {
	var tokens []token
	for len(text) > 0 {
		next := token(text[0])
		switch text = text[1:]; next {
		case '*':
			next = star
		case '?':
			next = anyChar
		case '[':
			c, rest, err := parseClass(text)
			if err != nil {
				return nil, err
			}
			next, text = p.addClass(c), rest
		}
		tokens = append(tokens, next)
	}
	return tokens, nil
}

// parseClass parses what follows a [, and returns what follows the class.
func parseClass(text []rune) (class, []rune, error) {
	var c class
	if len(text) > 0 && (text[0] == '!' || text[0] == '^') {
		c.negated, text = true, text[1:]
	}
	for len(text) > 0 {
		if text[0] == ']' && len(c.spans) > 0 {
			return c, text[1:], nil
		}
		s := span{text[0], text[0]}
		if text = text[1:]; len(text) > 1 && text[0] == '-' && text[1] != ']' {
			s.high, text = text[1], text[2:]
		}
		if s.low == '/' || s.high == '/' {
			return c, nil, errors.New("it has a / in brackets")
		}
		if s.low > s.high {
			return c, nil, fmt.Errorf("the range %c-%c runs backwards", s.low, s.high)
		}
		c.spans = append(c.spans, s)
	}
	return c, nil, errors.New("a [ is not closed")
}

func expandBraces(tokens []token) ([][]token, error) {
	expansions := [][]token{nil}
	for len(tokens) > 0 {
		switch tokens[0] {
		case '}':
			return nil, errors.New("a } has no {")
		case '{':
			choices, rest, err := parseChoices(tokens[1:])
			if err != nil {
				return nil, err
			}
			if len(expansions)*len(choices) > maxExpansions {
				return nil, fmt.Errorf("its braces make more than %d patterns", maxExpansions)
			}
			var product [][]token
			for _, head := range expansions {
				for _, choice := range choices {
					product = append(product, slices.Concat(head, choice))
				}
			}
			expansions, tokens = product, rest
		default:
			for i := range expansions {
				expansions[i] = append(expansions[i], tokens[0])
			}
			tokens = tokens[1:]
		}
	}
	return expansions, nil
}

// parseChoices parses what follows a {, and returns what follows the }.
func parseChoices(tokens []token) (choices [][]token, rest []token, err error) {
	start := 0
	for i, t := range tokens {
		switch t {
		case '{':
			return nil, nil, errors.New("braces cannot be nested")
		case ',', '}':
			if i == start || t == '}' && len(choices) == 0 {
				return nil, nil, errors.New("braces need two or more choices, none of them empty")
			}
			choices, start = append(choices, tokens[start:i]), i+1
			if t == '}' {
				return choices, tokens[start:], nil
			}
		}
	}
	return nil, nil, errors.New("a { is not closed")
}

// starsAreValid reports whether every ** is a whole segment.
func starsAreValid(tokens []token) bool {
	isEdge := func(i int) bool { return i < 0 || i == len(tokens) || tokens[i] == '/' }
	for i := 1; i < len(tokens); i++ {
		if tokens[i-1] == star && tokens[i] == star && (!isEdge(i-2) || !isEdge(i+1)) {
			return false
		}
	}
	return true
}
