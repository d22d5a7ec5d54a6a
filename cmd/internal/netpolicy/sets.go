package netpolicy

import (
	_ "embed" // for sets.txt
	"maps"
	"slices"
	"strings"
	"sync"
)

// Registries is the set of the usual package registries.
const Registries = "@registries"

//go:embed sets.txt
var setsText string

// sets has the lines of each set, by its name.
var sets = sync.OnceValue(func() map[string][]string {
	all, name := map[string][]string{}, ""
	for line := range strings.Lines(setsText) {
		switch text := strings.TrimSpace(line); {
		case text == "" || text[0] == '#':
		case line[0] == '@':
			name = text
		default:
			all[name] = append(all[name], text)
		}
	}
	return all
})

// IsSet reports whether an entry of a list is spelled as a set's name.
func IsSet(entry string) bool { return strings.HasPrefix(entry, "@") }

// SetNames lists the sets.
func SetNames() []string { return slices.Sorted(maps.Keys(sets())) }

// RulesOf returns the rules of the sets among entries. A set that this release does not know allows nothing.
func RulesOf(entries ...string) (rules []RequestRule) {
	for _, entry := range entries {
		if !IsSet(entry) {
			continue
		}
		for _, line := range sets()[entry] {
			if IsSet(line) {
				rules = append(rules, RulesOf(line)...)
			} else if rule, err := ParseRequestRule(line); err == nil { // a test parses them all
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// Expand returns entries in order, with the hosts of each set in place of its name.
func Expand(entries ...string) []string {
	hosts := slices.DeleteFunc(slices.Clone(entries), IsSet)
	for _, rule := range RulesOf(entries...) {
		hosts = append(hosts, rule.Host)
	}
	return Distinct(hosts)
}

// Distinct returns the entries of all lists in order, each once.
func Distinct(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
