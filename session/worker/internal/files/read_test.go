package files

import (
	"context"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func (f *fixture) read(path string, offset, limit, length uint64) (*eipv1.FileReadTextResult, error) {
	return f.ReadText(f.t.Context(), &eipv1.FileReadTextParams{Path: path, LineOffset: offset, LineLimit: limit, MaxLineLength: length})
}

func TestReadText(t *testing.T) {
	long := "x" + strings.Repeat("€😀", pieceBytes)
	for _, test := range []struct {
		name, content         string
		offset, limit, length uint64
		text                  string
		lines                 uint64
		hasMore               bool
		truncated             []uint64
	}{
		{"empty", "", 0, 9, 9, "", 0, false, nil},
		{"exactly all", "a\nb\n", 0, 2, 9, "a\nb\n", 2, false, nil},
		{"middle", "a\n\nc", 1, 1, 9, "\n", 1, true, nil},
		{"unchanged bytes", "\uFEFFa\r\nb\rc", 0, 9, 9, "\uFEFFa\r\nb\rc", 2, false, nil},
		{"past the end", "a\nb", math.MaxUint64, math.MaxUint64, 9, "", 0, false, nil},
		{"cut by code points", "skip\néé\nééé\néé\r\nééé", 1, 9, 2, "éé\néé\néé\néé", 4, false, []uint64{3, 4, 5}},
		{"the rest is not examined", "a\n\xff", 0, 1, 9, "a\n", 1, true, nil},
		{"characters across pieces", long + "\nb", 0, 9, math.MaxUint64, long + "\nb", 2, false, nil},
		{"long line skipped", long + "\nb", 1, 9, 9, "b", 1, false, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			result, err := f.read(f.put("f", test.content, 0o644), test.offset, test.limit, test.length)
			require.NoError(t, err)
			require.Equal(t, test.text, result.GetText())
			require.Equal(t, test.offset, result.GetLineOffset())
			require.Equal(t, test.lines, result.GetLinesRead())
			require.Equal(t, test.hasMore, result.GetHasMore())
			require.Equal(t, test.truncated, result.GetTruncatedLines())
		})
	}
}

func TestReadTextRefusesBinaryContent(t *testing.T) {
	f := newFixture(t)
	for content, line := range map[string]string{
		"\x00\nb\n":        "line 1", // skipped
		"a\nlong tail\xe9": "line 2", // cut off
		"a\n" + strings.Repeat("\x80", 2*pieceBytes): "line 2",
	} {
		_, err := f.read(f.put("f", content, 0o644), 1, 9, 2)
		requireFails(t, err, eipv1.ErrorType_UNSUPPORTED, line)
	}
}

func TestEncodedPagesFitAndAddUp(t *testing.T) {
	var everyASCII []byte
	for b := range byte(127) {
		everyASCII = append(everyASCII, b+1)
	}
	for _, test := range []struct {
		line, shown string
		length      uint64
	}{
		{string(everyASCII) + "\u2028é\n", string(everyASCII) + "\u2028é\n", 999},
		{"ab\n", "a\n", 1}, // truncated_lines outweighs the text
	} {
		f := newFixture(t)
		f.options.ResponseBytes = 16 << 10
		path := f.put(strings.Repeat("\x01", 255), strings.Repeat(test.line, 3000), 0o644)
		var whole strings.Builder
		for offset, more := uint64(0), true; more; {
			result, err := f.read(path, offset, math.MaxUint64, test.length)
			require.NoError(t, err)
			size := len(wire.AppendResponse(nil, wire.Newest, wire.Envelope{ID: "1", Session: strings.Repeat("s", 128)}, result, nil))
			require.LessOrEqual(t, size, 16<<10)
			if more = result.GetHasMore(); more {
				require.Greater(t, size, 14<<10)
			}
			offset += result.GetLinesRead()
			whole.WriteString(result.GetText())
		}
		require.Equal(t, strings.Repeat(test.shown, 3000), whole.String())
	}
}

func TestTextByteLimit(t *testing.T) {
	f := newFixture(t)
	params := &eipv1.FileReadTextParams{Path: f.put("f", "é\nb\nc\n", 0o644), LineLimit: 9, MaxLineLength: 9, TextByteLimit: 6}
	result, err := f.ReadText(t.Context(), params)
	require.NoError(t, err)
	require.Equal(t, "é\nb\n", result.GetText())
	require.True(t, result.GetHasMore())

	params.TextByteLimit = 1
	_, err = f.ReadText(t.Context(), params)
	requireFails(t, err, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "line 1")
}

func TestHugeLineTakesLittleMemory(t *testing.T) {
	f := newFixture(t)
	path := f.put("f", string(slices.Repeat([]byte("x"), 32<<20)), 0o644)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result, err := f.read(path, 0, 1, 3)
	require.NoError(t, err)
	require.Equal(t, "xxx", result.GetText())
	_, err = f.read(path, 0, 1, math.MaxUint64)
	requireFails(t, err, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "lower max_line_length")
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
}

func TestReadTextHonoursCancellation(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.ReadText(ctx, &eipv1.FileReadTextParams{Path: f.put("f", "a\n", 0o644), LineLimit: 1, MaxLineLength: 1})
	require.ErrorIs(t, err, context.Canceled)
}
