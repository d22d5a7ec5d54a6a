package glob

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// piece finds the next class, pair of braces or character of a valid glob.
var piece = regexp.MustCompile(`(?s)\[(?:[!^].|[^!^])[^\]]*\]|.`)

// expand returns the pieces of each pattern that the braces among pieces stand for.
func expand(pieces []string) (patterns [][]string) {
	for open, text := range pieces {
		if text != "{" {
			continue
		}
		end := open
		for pieces[end] != "}" {
			end++
		}
		for start, i := open+1, open+1; i <= end; i++ {
			if pieces[i] == "," || i == end {
				patterns, start = append(patterns, expand(append(append(pieces[:open:open], pieces[start:i]...), pieces[end+1:]...))...), i+1
			}
		}
		return patterns
	}
	return [][]string{pieces}
}

// translate returns a regular expression for the paths that a pattern matches, each with a slash in front.
func translate(pieces []string) *regexp.Regexp {
	var regex strings.Builder
	for _, text := range pieces {
		switch {
		case text == "*":
			regex.WriteString(`[^\n]*`)
		case text == "?":
			regex.WriteString(`[^\n]`)
		case text == "/":
			regex.WriteString(`\n`)
		case len(text) > 2 && text[0] == '[':
			regex.WriteString(translateClass([]rune(text[1 : len(text)-1])))
		default:
			regex.WriteString(regexp.QuoteMeta(text))
		}
	}
	const deep, anyNames = `\n[^\n]*[^\n]*`, `(?:\n[^\n]+)*`
	if !strings.Contains(strings.Join(pieces, ""), "/") {
		return regexp.MustCompile(`\n` + regex.String() + `\z`)
	}
	body := regex.String()
	if pieces[0] != "/" {
		body = `\n` + body
	}
	if strings.HasSuffix(body, deep) {
		body += `\n[^\n]+`
	}
	return regexp.MustCompile(`\A` + strings.ReplaceAll(body, deep, anyNames) + `\z`)
}

func translateClass(members []rune) string {
	regex := "["
	if members[0] == '!' || members[0] == '^' {
		regex, members = `[^\n`, members[1:]
	}
	for len(members) > 0 {
		low, high := members[0], members[0]
		if members = members[1:]; len(members) > 1 && members[0] == '-' {
			high, members = members[1], members[2:]
		}
		regex += fmt.Sprintf(`\x{%x}-\x{%x}`, low, high)
	}
	return regex + "]"
}

// The model spells a slash as a line break, which no range of printable characters has in it.
func FuzzGlobAgreesWithRegexp(f *testing.F) {
	f.Add("{cmd,/x}/**/*_[!a-c]?.go", "cmd/a/b/é_dé.go")
	f.Add("**/a*b/**", "x/ab/y")
	f.Add("[]{-~]*{[,],b}", "a/|,")
	f.Fuzz(func(t *testing.T, text, name string) {
		glob, err := Parse(text)
		if err != nil || len(glob) > 8 || !utf8.ValidString(text) || !utf8.ValidString(name) || path.Clean("/"+name) != "/"+name || name == "" ||
			strings.ContainsFunc(text+name, func(char rune) bool { return char < ' ' }) {
			return
		}
		want := false
		for _, pattern := range expand(piece.FindAllString(text, -1)) {
			want = want || translate(pattern).MatchString(strings.ReplaceAll("/"+name, "/", "\n"))
		}
		require.Equal(t, want, glob.Match(t.Context(), name))
		for dir := path.Dir(name); want && dir != "."; dir = path.Dir(dir) {
			require.True(t, glob.Reaches(dir), "a walk would not enter %q", dir)
		}
	})
}
