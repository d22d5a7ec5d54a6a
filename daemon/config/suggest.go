package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxNameBytes bounds how much of an unknown name is quoted and compared.
const maxNameBytes = 80

func clip(name string) string { return name[:min(len(name), maxNameBytes)] }

func quoteName(name string) string { return strconv.Quote(clip(name)) }

// These return a setting's name as its user writes it, or "" if it has no such name.

func (s *setting) keyName() string      { return s.key }
func (s *setting) variableName() string { return prefixed(variablePrefix, s.variable) }
func (s *setting) flagName() string     { return prefixed("--", s.flag) }

func prefixed(prefix, name string) string {
	if name == "" {
		return ""
	}
	return prefix + name
}

// suggest finds the setting that an unknown name, given without its prefix,
// most resembles. spell gives a setting's name in the source at fault.
func (t table) suggest(unknown string, spell func(*setting) string) string {
	score := func(s *setting) int {
		least := 2 * maxNameBytes
		group, _, _ := strings.Cut(s.key, ".")
		for _, name := range []string{s.key, group, s.variable, s.flag} {
			if name != "" {
				// The key may be right, but in the wrong object.
				least = min(least, distance(unknown, name), distance(leaf(unknown), leaf(name))+1)
			}
		}
		return least
	}
	best := slices.MinFunc(t, func(a, b *setting) int { return cmp.Compare(score(a), score(b)) })
	switch {
	case spell(best) != "":
		return "the nearest is " + spell(best)
	case best.variable != "":
		return "the nearest setting is the variable " + best.variableName()
	case best.flag != "":
		return "the nearest setting is the flag " + best.flagName()
	default:
		return "the nearest setting is the JSON key " + best.key
	}
}

func leaf(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

func nearest(unknown string, names []string) string {
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(unknown, a), distance(unknown, b)) })
}

// distance counts the insertions and deletions that turn a into b. Unlike a
// count that allows substitutions, it keeps a shortened name near its full one.
func distance(a, b string) int {
	a, b = fold(clip(a)), fold(b)
	common := make([]int, len(b)+1) // the longest common subsequence, for each prefix of b
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			next := max(common[j], common[j+1])
			if a[i] == b[j] {
				next = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], next
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}

// fold removes what tells snake_case, kebab-case and camelCase apart.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}
