package keyword

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/agent/skill"
)

// names finds the skills that a query names.
type names struct {
	// terms has a skill's index by its name, and by that with spaces for hyphens, in lower case.
	terms map[string]int
	// longest is in characters.
	longest int
}

func newNames(skills []skill.Skill) names {
	n := names{terms: map[string]int{}}
	for i, s := range skills {
		name := strings.ToLower(s.Name)
		for _, term := range []string{name, strings.ReplaceAll(name, "-", " ")} {
			if _, taken := n.terms[term]; !taken {
				n.terms[term] = i
			}
		}
		n.longest = max(n.longest, utf8.RuneCountInString(name))
	}
	return n
}

// find scans from the left, without overlaps. The longest match wins, and of equals the first.
func (n names) find(query string) (index int, found bool) {
	text, best := []rune(strings.ToLower(query)), 0
	isEdge := func(i int) bool {
		return i < 0 || i >= len(text) || !unicode.IsLetter(text[i]) && !unicode.IsNumber(text[i]) && text[i] != '_' && text[i] != '-'
	}
	for start := 0; start < len(text); start++ {
		if !isEdge(start - 1) {
			continue
		}
		for end := min(len(text), start+n.longest); end > start; end-- {
			if !isEdge(end) {
				continue
			}
			if i, matches := n.terms[string(text[start:end])]; matches {
				if end-start > best {
					index, best = i, end-start
				}
				start = end - 1
				break
			}
		}
	}
	return index, best > 0
}
