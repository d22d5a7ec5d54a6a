package files

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// The text follows padding, which brings any part of it to the edge of a piece.
func FuzzPagesAddUpToTheText(f *testing.F) {
	f.Add("one\r\n\n\"é😀\x01\nlast", uint16(0), uint8(1), uint16(2), uint16(0))
	f.Add("😀😀\nb\n", uint16(pieceBytes-2), uint8(9), uint16(pieceBytes), uint16(40_000))
	f.Add("a\n\xff", uint16(0), uint8(0), uint16(9), uint16(0))
	f.Fuzz(func(t *testing.T, text string, padding uint16, lines uint8, length, spare uint16) {
		text = strings.Repeat("x", int(padding)) + text
		params := &eipv1.FileReadTextParams{Path: "/f", LineLimit: 1 + uint64(lines), MaxLineLength: 1 + uint64(length)}
		var (
			want, got       strings.Builder
			wantCut, gotCut []uint64
			count, longest  uint64
		)
		for line := range strings.Lines(text) {
			content, ended := strings.CutSuffix(line, "\n")
			if count++; uint64(utf8.RuneCountInString(content)) > params.GetMaxLineLength() {
				content, wantCut = string([]rune(content)[:params.GetMaxLineLength()]), append(wantCut, count)
			}
			if ended {
				content += "\n"
			}
			want.WriteString(content)
			longest = max(longest, EncodedSize([]byte(content)))
		}
		responseBytes := envelopeBytes + longest + uint64(spare) + 32

		for more := true; more; {
			page, err := new(Service).ReadPage(t.Context(), strings.NewReader(text), &eipv1.FileInfo{}, params, responseBytes)
			if err != nil {
				require.False(t, isText([]byte(text)), err)
				return
			}
			require.LessOrEqual(t, page.GetLinesRead(), params.GetLineLimit())
			require.LessOrEqual(t, uint64(len(wire.AppendJSON(nil, wire.Newest, page))), responseBytes-envelopeBytes+256)
			require.True(t, page.GetLinesRead() > 0 || text == "", "has_more led to an empty page")
			got.WriteString(page.GetText())
			gotCut, more = append(gotCut, page.GetTruncatedLines()...), page.GetHasMore()
			params.LineOffset += page.GetLinesRead()
		}
		require.True(t, utf8.ValidString(text) && !strings.Contains(text, "\x00"), "what is not text was read to its end")
		require.Equal(t, want.String(), got.String())
		require.Equal(t, wantCut, gotCut)
		require.Equal(t, count, params.GetLineOffset())
	})
}
