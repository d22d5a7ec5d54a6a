// Package autorun knows the files that tools run unasked, such as a Git hook or
// an agent's settings. A sandbox that could write one would run code outside.
package autorun

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

//go:embed names.txt
var namesText string

// A rule is a line of names.txt.
type rule struct {
	// rest are the names after its first.
	rest        []string
	isException bool
}

// rules are by their first name. A later line comes first, so that an exception precedes its rule.
var rules = sync.OnceValue(func() map[string][]rule {
	byFirst := map[string][]rule{}
	for line := range strings.Lines(namesText) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		line, isException := strings.CutPrefix(line, "!")
		names := strings.Split(line, "/")
		byFirst[names[0]] = slices.Insert(byFirst[names[0]], 0, rule{names[1:], isException})
	}
	return byFirst
})

// shortName is the form of the second name that FAT and NTFS give to a file, such as GIT~1 for .git.
var shortName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^.]{1,6}~[0-9]{1,6}(\.[^.]{1,3})?$`) })

// Fold gives one spelling to all paths that some file system takes for the same.
func Fold(path string) string {
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = foldName(name)
	}
	return strings.Join(names, "/")
}

func foldName(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		// HFS+ skips format characters, such as a zero-width joiner.
		name = strings.Map(func(r rune) rune {
			if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
				return -1
			}
			return r
		}, cases.Fold().String(norm.NFD.String(name)))
	}
	// Windows skips a stream's name, and dots and spaces at the end.
	bare, _, _ := strings.Cut(name, ":")
	if bare = strings.TrimRight(bare, ". "); bare != "" {
		name = bare
	}
	return strings.ToLower(name)
}

// match returns how many of a path's folded names make up what tools run, or zero.
// A link also matches where only the names below it would, since it decides what those are.
func match(names []string, isLink bool) int {
	for i, name := range names {
		if strings.ContainsAny(name, `~\`) && isAlias(name) {
			return i + 1
		}
		below := names[i+1:]
		for _, r := range rules()[name] {
			if len(below) < len(r.rest) && isLink && slices.Equal(below, r.rest[:len(below)]) {
				return len(names)
			} else if len(below) < len(r.rest) || !slices.Equal(below[:len(r.rest)], r.rest) {
				continue
			} else if r.isException {
				break
			}
			return i + 1 + len(r.rest)
		}
	}
	return 0
}

// isAlias reports whether Windows could take name for another that matches.
func isAlias(name string) bool {
	if strings.Contains(name, `\`) {
		return match(strings.Split(Fold(strings.ReplaceAll(name, `\`, "/")), "/"), false) > 0
	}
	return IsShortName(name)
}

// IsShortName reports whether name has the form of a file's second name on FAT or NTFS.
func IsShortName(name string) bool {
	return strings.Contains(name, "~") && shortName().MatchString(name)
}
