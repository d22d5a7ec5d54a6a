package glob

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGlobMatches(t *testing.T) {
	for _, c := range []struct{ glob, matches, misses string }{
		{"*.py", "x.py a/b/x.py .py", "x.pyc x.py/y X.PY"},
		{"/*.py", "x.py", "a/x.py"},
		{"a/*", "a/b", "a a/b/c x/a/b"},
		{"**/*.py", "x.py a/b/x.py", "x.go"},
		{"a/**/b", "a/b a/x/y/b a/b/b", "a/xb b a/b/c"},
		{"a/**", "a/b a/b/c", "a ab"},
		{"a/**/**", "a/b a/b/c", "a"},
		{"**", "a a/b", ""},
		{"?.txt", "a.txt é.txt 字.txt", "ab.txt .txt"},
		{"/a?b", "a.b", "a/b"},
		{"/a[!x]b", "a.b", "a/b axb"},
		{"[^a-c]", "d é", "a b c"},
		{"[c-ea-d]", "a e", "f"},
		{"[[][]][{}][,*]", "[]{, []}*", "[]{a"},
		{"[a-]", "a -", "b"},
		{"{*.go,/doc/*}", "a/x.go doc/y", "a/doc/y"},
		{"{a,b}{[,],d},", "a,, bd,", "ad"},
		{"*a*b", "ab aab abab", "aba"},
	} {
		glob, err := Parse(c.glob)
		require.NoError(t, err, c.glob)
		for path := range strings.FieldsSeq(c.matches) {
			assert.True(t, glob.Match(t.Context(), path), "%s on %s", c.glob, path)
			for i, char := range path {
				assert.True(t, char != '/' || glob.Reaches(path[:i]), "%s into %s", c.glob, path[:i])
			}
		}
		for path := range strings.FieldsSeq(c.misses) {
			assert.False(t, glob.Match(t.Context(), path), "%s on %s", c.glob, path)
		}
	}
}

func TestGlobDoesNotReachWhereNothingCanMatch(t *testing.T) {
	glob, err := Parse("{src/*/x,/top}")
	require.NoError(t, err)
	for _, dir := range []string{"doc", "top", "src/a/x"} {
		assert.False(t, glob.Reaches(dir), dir)
	}
}

func TestInvalidGlobsAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "/", `a\*`, "a**b", "**a", "a/**b", "***", "{a}", "{a,}", "{,a}", "{}", "{a,{b,c}}", "{a,b", "a}", "[a", "[]", "[!]",
		"[z-a]", "[a/b]", "{/,a}", "*{*a,b}", strings.Repeat("a", maxBytes+1), strings.Repeat("{a,b}", 9),
	} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
	_, err := Parse(strings.Repeat("{a,b}", 8))
	assert.NoError(t, err)
}

// A matcher that backtracks would never finish these.
func TestPathologicalPatternsEnd(t *testing.T) {
	for text, path := range map[string]string{
		strings.Repeat("*a", 100) + "b":    strings.Repeat("a", 255),
		strings.Repeat("**/a/", 100) + "b": strings.Repeat("a/", 1000) + "a",
	} {
		glob, err := Parse(text)
		require.NoError(t, err)
		assert.False(t, glob.Match(t.Context(), path))
		rule, ok := ParseGit(text)
		require.True(t, ok)
		assert.False(t, rule.Match(path))
	}
}

func TestGlobGivesUpWithItsContext(t *testing.T) {
	glob, err := Parse("*")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.False(t, glob.Match(ctx, "a"))
}
