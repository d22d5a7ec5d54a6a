package match

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newMatcher(t *testing.T, query string, options Options) *Matcher {
	t.Helper()
	compiled, err := Compile(query, options)
	require.NoError(t, err, query)
	return compiled.NewMatcher()
}

func TestRegexes(t *testing.T) {
	for _, c := range []struct {
		regex           string
		matches, misses []string
	}{
		{`foo$`, []string{"foo", "foo\n", "foo\r\n"}, []string{"foo\r", "foo\rx\n", "foo\r\r\n"}},
		{`foo\r$`, []string{"foo\r\n"}, []string{"foo\n"}},
		{`^$`, []string{"\n", "\r\n", "a\n\n"}, []string{"", "a\n"}},
		{`^a`, []string{"\uFEFFa", "b\na"}, []string{"b\n\uFEFFa"}},
		{`^\x{FEFF}`, []string{"\uFEFFa"}, []string{"a"}},
		{`a\sb|a\nb|a[^x]b`, []string{"a\u00a0b"}, []string{"a\nb"}},
		{`^\w+$`, []string{"größe_1", "変数", "e\u0301"}, []string{"a-b", "€"}},
		{`^\d\D$`, []string{"٣x"}, []string{"3٣", "²x"}},
		{`^[\W\d]+$`, []string{"€٣ "}, []string{"é"}},
		{`^[^\S\t]$`, []string{"\u3000"}, []string{"\t", "a"}},
		{`^[\w-.]+$`, []string{"é-."}, []string{"/"}},
		{`^[]\d][[:alpha:]\d]\\w\Q\w[\E\w$`, []string{`٣٣\w\w[é`, `]a\w\w[a`}, []string{`]é\w\w[a`}},
		{`\bcafé\b`, []string{"un café.", "café\r\n"}, []string{"cafés", "écafé"}},
		{`caf\B`, []string{"café"}, []string{"caf"}},
		{`\u00e9\u{1F600}`, []string{"é😀"}, []string{"e😀"}},
		{`(?i)kelvins`, []string{"\u212AELVINſ"}, []string{"kelvin"}},
		{`(?i)привет`, []string{"ПрИвЕт"}, []string{"ПрИвЕд"}},
		{`x(abc){0,2}y|quux`, []string{"xy", "quux"}, []string{"abc"}},
	} {
		matcher := newMatcher(t, c.regex, Options{Regex: true})
		for _, text := range c.matches {
			assert.NotEmpty(t, slices.Collect(matcher.Lines(t.Context(), []byte(text))), "%s on %q", c.regex, text)
		}
		for _, text := range c.misses {
			assert.Empty(t, slices.Collect(matcher.Lines(t.Context(), []byte(text))), "%s on %q", c.regex, text)
		}
	}
}

func TestLiteralsHaveNoSyntax(t *testing.T) {
	text := []byte("xa.(\\w\naX(b\nA.(\\W a.(\\w\nA.(\\W")
	assert.Equal(t, []int{0, 12}, slices.Collect(newMatcher(t, `a.(\w`, Options{}).Lines(t.Context(), text)))
	assert.Equal(t, []int{0, 12, 24}, slices.Collect(newMatcher(t, `a.(\w`, Options{IgnoreCase: true}).Lines(t.Context(), text)))
}

func TestClassesAgreeWithUnicode(t *testing.T) {
	word, space := regexp.MustCompile("["+words+"]"), regexp.MustCompile("["+spaces+"]")
	for char := range rune(0x20000) {
		if word.MatchString(string(char)) != isWord(char) || space.MatchString(string(char)) != unicode.IsSpace(char) {
			require.Failf(t, "wrong class", "%U", char)
		}
	}
}

func TestDFAStaysRightAndSmallWhenStatesExplode(t *testing.T) {
	const regex = `a[ab]{16}$`
	matcher, model := newMatcher(t, regex, Options{Regex: true}), regexp.MustCompile(regex)
	random := rand.New(rand.NewPCG(1, 2))
	first := matcher.dfa.start
	for range 200 {
		line := make([]byte, 100)
		for i := range line {
			line[i] = "ab"[random.IntN(2)]
		}
		require.Equal(t, model.Match(line), matcher.dfa.matches(t.Context(), line), "%s", line)
		require.Less(t, len(matcher.dfa.states), maxCacheBytes/1000)
	}
	assert.NotSame(t, first, matcher.dfa.start, "the cache never filled")
}

func TestMatchGivesUpWithinALine(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	matcher := newMatcher(t, "zq", Options{})
	line := []byte(strings.Repeat("q", 1<<17) + "zq")
	assert.Equal(t, len(line), matcher.needles[0].find(ctx, line, 0))
	assert.False(t, matcher.dfa.matches(ctx, line))
	assert.True(t, matcher.dfa.matches(t.Context(), line))
}

func FuzzCompile(f *testing.F) {
	f.Add(`(?i)ab+[^c]|\Qx`, "xABBd")
	f.Add(`[\w-]\b\u{41}[[:^alpha:]\S]`, "-A1")
	f.Fuzz(func(t *testing.T, regex, line string) {
		query, err := Compile(regex, Options{Regex: true})
		if err != nil {
			return
		}
		found := len(slices.Collect(query.NewMatcher().Lines(t.Context(), []byte(line+"\n")))) > 0
		// On one line of printable ASCII, package regexp means the same.
		model, err := regexp.Compile(regex)
		if err == nil && !strings.ContainsFunc(line, func(char rune) bool { return char < ' ' || char > '~' }) {
			require.Equal(t, model.MatchString(line), found)
		}
	})
}
