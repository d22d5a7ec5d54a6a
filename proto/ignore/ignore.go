// Package ignore applies the rules of .gitignore files as git does.
package ignore

import (
	"context"
	"slices"
	"strings"

	"a13n-sandbox/proto/glob"
)

// Rules are the rules that hold in a directory: those of the nearest
// .gitignore and of every one above it. Nil has none.
type Rules struct {
	outer *Rules
	// dir is where the file lies, with a final slash.
	dir   string
	rules []rule
}

type rule struct {
	pattern  glob.Pattern
	negated  bool
	dirsOnly bool
}

// With returns r and, above them in rank, the rules in text, which is the
// .gitignore of dir. dir ends in a slash. Invalid rules are left out.
func (r *Rules) With(dir, text string) *Rules {
	inner := &Rules{outer: r, dir: dir}
	for line := range strings.SplitSeq(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		if parsed, ok := parseRule(strings.TrimSuffix(line, "\r")); ok {
			inner.rules = append(inner.rules, parsed)
		}
	}
	if len(inner.rules) == 0 {
		return r
	}
	return inner
}

// Ignores reports whether the rules exclude path, which lies below all their
// directories. It gives up, with false, once ctx ends.
func (r *Rules) Ignores(ctx context.Context, path string, isDir bool) bool {
	for ; r != nil; r = r.outer {
		relative := path[len(r.dir):]
		for _, candidate := range slices.Backward(r.rules) {
			if ctx.Err() != nil {
				return false
			}
			if (isDir || !candidate.dirsOnly) && candidate.pattern.Match(relative) {
				return !candidate.negated
			}
		}
	}
	return false
}

func parseRule(line string) (parsed rule, ok bool) {
	if line == "" || line[0] == '#' {
		return rule{}, false
	}
	line, parsed.negated = strings.CutPrefix(trimSpaces(line), "!")
	line, parsed.dirsOnly = strings.CutSuffix(line, "/")
	parsed.pattern, ok = glob.ParseGit(line)
	return parsed, ok
}

// trimSpaces drops the trailing spaces that no backslash quotes.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	return line[:min(len(line), len(trimmed)+backslashes%2)]
}
