package workspace

import (
	_ "embed"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

var (
	//go:embed credentials.txt
	credentialsText string
	//go:embed dependencies.txt
	dependenciesText string
)

// A rule is one line of credentials.txt.
type rule struct {
	// components is the pattern, split at its slashes.
	components []string
	// literal is text that every matching base name holds. It spares most calls of path.Match.
	literal string
	// pairs has those of literal.
	pairs pairSet
	// content is nil if the name is enough.
	content func() *regexp.Regexp
}

// A pairSet has a bit for each two neighbouring bytes of a text. A name that lacks a bit of a rule's literal
// cannot match, which rules out nearly every file of a project in one step.
type pairSet uint64

func pairsOf(text string) (pairs pairSet) {
	for i := 1; i < len(text); i++ {
		pairs |= 1 << ((text[i-1]*7 + text[i]) % 64)
	}
	return pairs
}

type credentialList struct {
	credentials, templates []rule
	backupSuffixes         []string
}

var credentialRules = sync.OnceValue(func() (list credentialList) {
	for _, line := range dataLines(credentialsText) {
		if suffix, ok := strings.CutPrefix(line, "+"); ok {
			list.backupSuffixes = append(list.backupSuffixes, suffix)
			continue
		}
		pattern, expression, hasContent := strings.Cut(line, " ")
		pattern, isTemplate := strings.CutPrefix(pattern, "!")
		r := rule{components: strings.Split(pattern, "/")}
		for _, part := range strings.FieldsFunc(path.Base(pattern), func(c rune) bool { return c == '*' || c == '?' }) {
			if len(part) > len(r.literal) {
				r.literal = part
			}
		}
		r.pairs = pairsOf(r.literal)
		if hasContent {
			r.content = lazyRegexp(strings.TrimSpace(expression))
		}
		if isTemplate {
			list.templates = append(list.templates, r)
		} else {
			list.credentials = append(list.credentials, r)
		}
	}
	return list
})

var dependencyFolders = sync.OnceValue(func() []string { return dataLines(dependenciesText) })

func isDependencyFolder(directory string) bool {
	base := path.Base(directory)
	return slices.ContainsFunc(dependencyFolders(), func(line string) bool {
		name, marker, _ := strings.Cut(line, "/")
		return name == base && (marker == "" || exists(directory+"/"+marker))
	})
}

func dataLines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// lazyRegexp keeps the compilation out of the program's start.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// matches takes base in lower case.
func (r *rule) matches(directory, base string) bool {
	if !strings.Contains(base, r.literal) {
		return false
	}
	for _, component := range slices.Backward(r.components) {
		if ok, _ := path.Match(component, base); !ok {
			return false
		}
		directory, base = path.Dir(directory), strings.ToLower(path.Base(directory))
	}
	return true
}

// rulesFor returns the rules by which the file base in directory may be a credential.
func rulesFor(directory, base string) (found []*rule) {
	list, base := credentialRules(), strings.ToLower(base)
	for _, suffix := range list.backupSuffixes {
		base = strings.TrimSuffix(base, suffix)
	}
	pairs := pairsOf(base)
	for i := range list.credentials {
		if r := &list.credentials[i]; r.pairs&^pairs == 0 && r.matches(directory, base) {
			found = append(found, r)
		}
	}
	if found != nil && isTemplate(directory, base) {
		return nil
	}
	return found
}

func isTemplate(directory, base string) bool {
	return slices.ContainsFunc(credentialRules().templates, func(r rule) bool { return r.matches(directory, strings.ToLower(base)) })
}

func nameIsEnough(rules []*rule) bool {
	return slices.ContainsFunc(rules, func(r *rule) bool { return r.content == nil })
}

// contentMatches keeps only the ASCII of content, in lower case, which also reads UTF-16 and drops a byte order mark.
func contentMatches(rules []*rule, content []byte) bool {
	text := make([]byte, 0, len(content))
	for _, b := range content {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		if b != 0 && b < utf8.RuneSelf {
			text = append(text, b)
		}
	}
	return slices.ContainsFunc(rules, func(r *rule) bool { return r.content().Match(text) })
}
