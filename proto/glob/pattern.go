// Package glob matches relative paths against wildcard patterns, in EIP's
// syntax and in git's. No match takes more steps than the square of the
// path's length, whatever the pattern.
package glob

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A token is a character that stands for itself, or one of these.
type token int32

const (
	star token = -1 - iota
	anyChar
	firstClass // class i is firstClass - i
)

// A segment matches one name, or, if it is deep, any number of them.
type segment struct {
	tokens []token
	deep   bool
}

// A Pattern is one wildcard pattern, without braces.
type Pattern struct {
	segments []segment
	classes  []class
	// anchored patterns are compared with the whole path, others with its last name.
	anchored bool
	// bytewise patterns take a byte for a character, as git does.
	bytewise bool
}

// Match reports whether p matches the relative path.
func (p *Pattern) Match(path string) bool {
	if !p.anchored {
		return p.matchName(p.segments[0].tokens, path[strings.LastIndexByte(path, '/')+1:])
	}
	// Only the latest ** is ever retried: it can take whatever an earlier one could.
	next, retry, retryPath := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(p.segments) && p.segments[next].deep:
			next++
			retry, retryPath = next, path
		case next < len(p.segments) && p.matchName(p.segments[next].tokens, name):
			next, path = next+1, rest
		case retry >= 0:
			_, retryPath, _ = strings.Cut(retryPath, "/")
			next, path = retry, retryPath
		default:
			return false
		}
	}
	return next == len(p.segments)
}

// reaches reports whether p may match something below the directory dir.
func (p *Pattern) reaches(dir string) bool {
	if !p.anchored {
		return true
	}
	for _, s := range p.segments {
		if s.deep || dir == "" {
			return true
		}
		var name string
		if name, dir, _ = strings.Cut(dir, "/"); !p.matchName(s.tokens, name) {
			return false
		}
	}
	return false
}

// matchName is Match one level down, with * in the place of **.
func (p *Pattern) matchName(tokens []token, name string) bool {
	next, retry, retryName := 0, -1, ""
	for name != "" {
		char, size := p.firstChar(name)
		switch {
		case next < len(tokens) && tokens[next] == star:
			if next++; next == len(tokens) {
				return true
			}
			retry, retryName = next, name
		case next < len(tokens) && p.accepts(tokens[next], char):
			next, name = next+1, name[size:]
		case retry >= 0:
			_, size = p.firstChar(retryName)
			retryName = retryName[size:]
			next, name = retry, retryName
		default:
			return false
		}
	}
	return next == len(tokens) || next == len(tokens)-1 && tokens[next] == star
}

func (p *Pattern) firstChar(s string) (rune, int) {
	if p.bytewise || s[0] < utf8.RuneSelf {
		return rune(s[0]), 1
	}
	return utf8.DecodeRuneInString(s)
}

func (p *Pattern) accepts(t token, char rune) bool {
	if t <= firstClass {
		return p.classes[firstClass-t].contains(char)
	}
	return t == anyChar || t == token(char)
}

// addClass returns the token that stands for c.
func (p *Pattern) addClass(c class) token {
	c.merge()
	p.classes = append(p.classes, c)
	return firstClass - token(len(p.classes)-1)
}

// setTokens splits tokens into p's segments.
func (p *Pattern) setTokens(tokens []token) {
	for more := true; more; {
		name := tokens
		end := slices.Index(tokens, '/')
		if more = end >= 0; more {
			name, tokens = tokens[:end], tokens[end+1:]
		}
		deep := p.anchored && len(name) > 1 && !slices.ContainsFunc(name, func(t token) bool { return t != star })
		if last := len(p.segments) - 1; !deep || last < 0 || !p.segments[last].deep {
			name = slices.CompactFunc(name, func(a, b token) bool { return a == star && b == star })
			p.segments = append(p.segments, segment{tokens: name, deep: deep})
		}
	}
	// A final ** matches what is in a directory, not the directory itself.
	if p.segments[len(p.segments)-1].deep {
		p.segments = append(p.segments, segment{tokens: []token{star}})
	}
}

// A class is a set of characters in brackets.
type class struct {
	spans   []span
	negated bool
}

type span struct{ low, high rune }

// merge puts the spans in order and apart, for contains.
func (c *class) merge() {
	slices.SortFunc(c.spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	var merged []span
	for _, s := range c.spans {
		if last := len(merged) - 1; last >= 0 && s.low <= merged[last].high+1 {
			merged[last].high = max(merged[last].high, s.high)
		} else {
			merged = append(merged, s)
		}
	}
	c.spans = merged
}

func (c *class) contains(char rune) bool {
	i, _ := slices.BinarySearchFunc(c.spans, char, func(s span, char rune) int { return cmp.Compare(s.high, char) })
	return (i < len(c.spans) && c.spans[i].low <= char) != c.negated
}
