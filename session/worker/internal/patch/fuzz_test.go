package patch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// wholeDiff returns what diff(1) could print with endless context: one hunk, which keeps the lines at either end that agree.
func wholeDiff(before, after string) string {
	old, changed := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	shorter := min(len(old), len(changed))
	var head, tail int
	for head < shorter && old[head] == changed[head] {
		head++
	}
	for head+tail < shorter && old[len(old)-1-tail] == changed[len(changed)-1-tail] {
		tail++
	}
	var diff strings.Builder
	write := func(tag string, lines []string) {
		for _, l := range lines {
			if diff.WriteString(tag + l); !strings.HasSuffix(l, lf) {
				diff.WriteString(lf + noNewline)
			}
		}
	}
	fmt.Fprintf(&diff, "@@ -%d,%d +%d,%d @@\n", min(len(old), 1), len(old), min(len(changed), 1), len(changed))
	write(" ", old[:head])
	write("-", old[head:len(old)-tail])
	write("+", changed[head:len(changed)-tail])
	write(" ", old[len(old)-tail:])
	return diff.String()
}

func FuzzADiffGivesItsSecondText(f *testing.F) {
	for _, test := range fitting {
		f.Add(test.text, test.want)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if before == after || strings.Contains(before+after, "\x00") {
			return
		}
		diff := wholeDiff(before, after)
		got, _, err := Apply(t.Context(), before, diff)
		require.NoError(t, err, "%q", diff)
		require.Equal(t, after, got, "%q", diff)
	})
}
