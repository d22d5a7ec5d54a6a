package search

import (
	"errors"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// ripgrep returns the lines that rg prints for the same search, as "path:number:text".
func ripgrep(t require.TestingT, params *eipv1.FileSearchParams) []string {
	args := []string{"--no-config", "--no-ignore", "--line-number", "--regexp=" + params.GetQuery()}
	if params.GetMode() == eipv1.SearchMode_LITERAL {
		args = append(args, "--fixed-strings")
	}
	if !params.GetCaseSensitive() {
		args = append(args, "--ignore-case")
	}
	output, err := exec.Command("rg", append(args, params.GetRoot())...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		require.Equal(t, 1, exit.ExitCode(), "%s", exit.Stderr) // no match
		return nil
	}
	require.NoError(t, err)
	return strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
}

func TestSearchAgreesWithRipgrep(t *testing.T) {
	needProgram(t, "rg")
	parent := t.TempDir()
	words := []string{"a", "b", "ab", "K", "k", "\u212A", "é", "É", "я", "Я", "字", "1", "٣", "_", " ", "\u00a0", "-", "€"}
	texts := joined(5, 40, "", append([]string{"\n", "\n", "\n"}, words...)...)
	atom := rapid.OneOf(rapid.SampledFrom(words), rapid.SampledFrom([]string{
		".", `\w`, `\W`, `\d`, `\D`, `\s`, `\S`, `[^\Wa]`, `[\d\s]`, `[^\S ]`, "[a-k]", "[^é]", "(ab|я)", "(K|1|é€)",
	}))
	term := rapid.Custom(func(t *rapid.T) string {
		return atom.Draw(t, "atom") + joined(1, 1, "", "", "", "", "*", "+", "?", "{2}", "{0,2}").Draw(t, "repeat")
	})
	branch := rapid.Custom(func(t *rapid.T) string {
		return joined(1, 1, "", "", "", "^", `\b`).Draw(t, "start") + strings.Join(rapid.SliceOfN(term, 0, 2).Draw(t, "terms"), "") +
			atom.Draw(t, "last") + joined(1, 1, "", "", "", "$", `\b`, `\B`).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		root, _, _ := drawTree(t, parent, joined(1, 2, "/", "a", "b", "c"), texts)
		params := literal(root, joined(1, 2, "", words...).Draw(t, "literal"))
		if rapid.IntRange(0, 3).Draw(t, "mode") != 3 {
			params.Mode, params.Query = eipv1.SearchMode_REGEX, strings.Join(rapid.SliceOfN(branch, 1, 2).Draw(t, "regex"), "|")
		}
		params.CaseSensitive, params.MaxResults = new(rapid.Bool().Draw(t, "case")), new(uint32(math.MaxUint32))
		result, err := newService().Search(t.Context(), params)
		require.NoError(t, err)
		lines := places(root, result.GetMatches())
		for i, match := range result.GetMatches() {
			lines[i] = root + "/" + lines[i] + ":" + match.GetPreview()
		}
		require.ElementsMatch(t, ripgrep(t, params), lines, "query %q", params.GetQuery())
	})
}

// BenchmarkSearch searches all of Go's source, in turns with ripgrep.
func BenchmarkSearch(b *testing.B) {
	needProgram(b, "rg")
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	for _, c := range []struct {
		name, query   string
		mode          eipv1.SearchMode_Enum
		caseSensitive bool
	}{
		{"literal", "ErrUnexpectedEOF", eipv1.SearchMode_LITERAL, true},
		{"literal-common-letters", "internal state", eipv1.SearchMode_LITERAL, true},
		{"literal-any-case", "deadline exceeded", eipv1.SearchMode_LITERAL, false},
		{"regex", `func \(\w+ \*\w+\) Close\(`, eipv1.SearchMode_REGEX, true},
		{"regex-any-case", `\w+timeout\(`, eipv1.SearchMode_REGEX, false},
		{"regex-alternatives", `FIXME|XXX|HACK`, eipv1.SearchMode_REGEX, true},
		{"regex-no-literal", `[A-Z]{9}\d{4}`, eipv1.SearchMode_REGEX, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			params := &eipv1.FileSearchParams{
				Root: filepath.Join(strings.TrimSpace(string(goroot)), "src"), Query: c.query, Mode: c.mode,
				CaseSensitive: &c.caseSensitive, MaxLineLength: 200, MaxResults: new(uint32(math.MaxUint32)),
			}
			ripgrep(b, params) // fills the page cache
			var ours, theirs time.Duration
			for b.Loop() {
				start := time.Now()
				result, err := newService().Search(b.Context(), params)
				ours += time.Since(start)
				require.NoError(b, err)
				require.False(b, result.GetHasMore())

				start = time.Now()
				require.NotEmpty(b, ripgrep(b, params))
				theirs += time.Since(start)
			}
			b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
			b.ReportMetric(float64(theirs)/float64(b.N), "rg-ns/op")
			b.ReportMetric(float64(ours)/float64(theirs), "×rg")
		})
	}
}
