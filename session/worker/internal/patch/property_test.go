package patch

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// texts draws from few lines, so that repeats and lookalikes of diff syntax are common.
func texts(endings ...string) *rapid.Generator[string] {
	lines := rapid.SampledFrom([]string{"a", "b", "c", "", " ", "é", "-- a", "++ b", "@@ -1 +1 @@", `\ x`})
	return rapid.Custom(func(t *rapid.T) string {
		var text strings.Builder
		for _, l := range rapid.SliceOfN(lines, 0, 30).Draw(t, "lines") {
			text.WriteString(l + rapid.SampledFrom(endings).Draw(t, "ending"))
		}
		if rapid.Bool().Draw(t, "bare end") {
			text.WriteString("z")
		}
		return text.String()
	})
}

// checkWithDiff runs a property that can ask diff(1) for the patch between two texts.
func checkWithDiff(t *testing.T, property func(t *rapid.T, diff func(before, after string, context int) string)) {
	t.Helper()
	if _, err := exec.LookPath("diff"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs diff")
	}
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	path, ctx := filepath.Join(t.TempDir(), "before"), t.Context()
	rapid.Check(t, func(t *rapid.T) {
		property(t, func(before, after string, context int) string {
			if before == after {
				t.Skip("no difference")
			}
			require.NoError(t, os.WriteFile(path, []byte(before), 0o600))
			command := exec.CommandContext(ctx, "diff", fmt.Sprintf("-U%d", context), path, "-")
			command.Stdin = strings.NewReader(after)
			output, err := command.Output()
			require.EqualError(t, err, "exit status 1")
			return string(output)
		})
	})
}

func requireApplies(t *rapid.T, before, diff, after string) {
	got, _, err := Apply(t.Context(), before, diff)
	require.NoError(t, err, diff)
	require.Equal(t, after, got, diff)
}

func TestDiffOutputAppliesUnderEitherEnding(t *testing.T) {
	checkWithDiff(t, func(t *rapid.T, diff func(string, string, int) string) {
		before, after := texts(lf).Draw(t, "before"), texts(lf).Draw(t, "after")
		patch := diff(before, after, rapid.IntRange(0, 3).Draw(t, "context"))
		requireApplies(t, before, patch, after)
		requireApplies(t, before, windows(patch), after)
		if strings.Contains(before, lf) {
			requireApplies(t, windows(before), patch, windows(after))
			requireApplies(t, windows(before), windows(patch), windows(after))
		}
	})
}

func TestDiffOutputKeepsMixedEndings(t *testing.T) {
	checkWithDiff(t, func(t *rapid.T, diff func(string, string, int) string) {
		before, after := texts(lf, crlf).Draw(t, "before"), texts(lf, crlf).Draw(t, "after")
		requireApplies(t, before, diff(before, after, 3), after)
	})
}

func TestStaleNumbersGiveTheRightTextOrAConflict(t *testing.T) {
	checkWithDiff(t, func(t *rapid.T, diff func(string, string, int) string) {
		before, after := "first\n"+texts(lf).Draw(t, "before"), "First\n"+texts(lf).Draw(t, "after")
		prefix := strings.Repeat("new\n", rapid.IntRange(1, 5).Draw(t, "shift"))
		got, _, err := Apply(t.Context(), prefix+before, diff(before, after, rapid.IntRange(0, 3).Draw(t, "context")))
		if wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			require.NoError(t, err)
			require.Equal(t, prefix+after, got)
		}
	})
}

func FuzzApply(f *testing.F) {
	for _, test := range fitting {
		f.Add(test.text, test.diff)
	}
	f.Fuzz(func(t *testing.T, text, diff string) {
		got, hunks, err := Apply(t.Context(), text, diff)
		if err != nil {
			require.Contains(t, []eipv1.ErrorType_Enum{eipv1.ErrorType_INVALID_PARAMS, eipv1.ErrorType_CONFLICT}, wire.TypeOf(err))
			return
		}
		require.Positive(t, hunks)
		require.LessOrEqual(t, len(got), len(text)+2*len(diff))
		if utf8.ValidString(text) && utf8.ValidString(diff) {
			require.True(t, utf8.ValidString(got))
		}
	})
}
