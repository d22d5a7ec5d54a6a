package job

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// check holds an excerpt to the whole stream.
func check(t *rapid.T, all []byte, limit, budget int64, e Excerpt) {
	require.Equal(t, string(all[e.Offset:][:len(e.Head)]), string(e.Head))
	require.Equal(t, string(all[e.End()-int64(len(e.Tail)):e.End()]), string(e.Tail))
	require.LessOrEqual(t, int64(len(e.Head)+len(e.Tail)), budget)
	require.True(t, utf8.Valid(e.Head) && utf8.Valid(e.Tail), "a character is cut: %q %q", e.Head, e.Tail)
	if int64(len(all)) <= limit {
		require.Zero(t, e.Lost)
	}
}

func TestExcerptsAreTrueToTheStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit, budget := 2*rapid.Int64Range(8, 100).Draw(t, "half"), rapid.Int64Range(8, 300).Draw(t, "budget")
		all := []byte(rapid.StringOfN(rapid.SampledFrom([]rune("ab\né€😀")), 0, 200, -1).Draw(t, "stream"))
		o := newOutput(limit)
		defer o.free()

		var shown int64
		news := func(written int) {
			e, err := o.News(budget)
			require.NoError(t, err)
			require.Equal(t, shown, e.Offset)
			check(t, all[:written], limit, budget, e)
			shown = e.End()
		}
		for written := 0; written < len(all); {
			n, err := o.Write(all[written:][:rapid.IntRange(1, len(all)-written).Draw(t, "write")])
			require.NoError(t, err)
			if written += n; rapid.Bool().Draw(t, "look") {
				news(written)
			}
		}
		o.end()
		news(len(all))
		require.EqualValues(t, len(all), shown)

		var read, lost, skipped int64
		for e := (Excerpt{More: true}); e.More; {
			var err error
			e, err = o.Page(e.End(), budget)
			require.NoError(t, err)
			check(t, all, limit, budget, e)
			read, lost, skipped = read+int64(len(e.Head)+len(e.Tail)), lost+e.Lost.Bytes, skipped+e.Omitted.Bytes
		}
		require.EqualValues(t, len(all), read+skipped)
		require.Equal(t, max(int64(len(all))-limit, 0), lost)
		require.LessOrEqual(t, skipped-lost, min(lost, 1)*2*(utf8.UTFMax-1), "only what is left of a character goes with a loss")
	})
}

func TestAnUnfinishedCharacterComesAtTheEnd(t *testing.T) {
	o := newOutput(1 << 20)
	_, _ = o.Write([]byte("a\xe2\x82"))
	e, _ := o.News(100)
	require.Equal(t, "a", string(e.Head))
	o.end()
	e, _ = o.News(100)
	require.Equal(t, "\xe2\x82", string(e.Head))
	require.False(t, e.More)
}

func TestLongOutputHasNoName(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	o := newOutput(1 << 20)
	_, err := o.Write([]byte(strings.Repeat("x", memoryBytes+1)))
	require.NoError(t, err)
	entries, _ := os.ReadDir(temporary)
	require.Empty(t, entries)

	o.free()
	_, err = o.Page(0, 10)
	require.ErrorIs(t, err, os.ErrClosed)
}

func TestOutputThatCannotBeKeptIsAnError(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	_, err := newOutput(1 << 20).Write(make([]byte, memoryBytes+1))
	require.ErrorContains(t, err, "TMPDIR")
}
