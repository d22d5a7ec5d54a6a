package screen

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func (s *Screen) text() string {
	var rows []string
	for _, l := range s.lines {
		var row string
		for _, c := range l.cells {
			if !c.isTail {
				row += cmp.Or(c.text, " ")
			}
		}
		rows = append(rows, strings.TrimRight(row, " "))
	}
	return strings.Join(rows, "|")
}

func TestNothingReachesBeyondTheScreen(t *testing.T) {
	for _, sequence := range []string{
		"\x1b]52;c;?\a", "\x1b]52;c;aGk=\x1b\\", "\x1b[21t", "\x1b[8;1;1t", "\x1b[3J", "\x05", "\x1bZ", "\x1b G", "\x1b[?2l", "\x1b[?1005h", "\x1b[5i",
		"\x1bP$qy\x1b\\", "\x1bP+q79\x1b\\", "\x1b_Gt=f;L2V0Yw==\x1b\\", "\x1b]1337;File=:eA==\a", "\x1b]11;#000\a", "\x1b]4;1;red;2;?\a", "\x1b]7;file:///\a",
		"\x1b]8;;file:///etc\a", "\x1bktitle\x1b\\", "\u009b", "\u009d", "\x1b[<9u", "\x1b[999999999L", "\x1b[1;2;3;4;5T", "\x1b[?1049l",
		"\x1b]52;c;" + strings.Repeat("A", 3*maxSequenceBytes) + "\x1b\\",
	} {
		for _, piece := range []int{1, 5000} {
			s := New(Size{5, 20})
			var passed, plain strings.Builder
			text := NewTextWriter(&plain)
			for rest := []byte("a" + sequence + "b"); len(rest) > 0; rest = rest[min(piece, len(rest)):] {
				passed.Write(s.Take(rest[:min(piece, len(rest))]))
				_, err := text.Write(rest[:min(piece, len(rest))])
				require.NoError(t, err)
			}
			require.Equal(t, []string{"ab", "ab"}, []string{passed.String(), plain.String()}, "%.40q", sequence)
		}
	}
}

func TestWhatProgramsNeedPasses(t *testing.T) {
	s := New(Size{5, 20})
	for _, sequence := range []string{
		"\x1b[6n", "\x1b[c", "\x1b[?u", "\x1b[?2026$p", "\x1b]11;?\x1b\\", "\x1b[38;2;1;2;3m", "\x1b[>1u", "\x1b[<u", "\x1b[>4;2m", "\x1b[?2004h",
		"\x1b]8;;https://example.test\x1b\\", endOfLink, "é界\r\n",
	} {
		require.Equal(t, sequence, string(s.Take([]byte(sequence))))
	}
	s.Label = "[box]"
	require.Equal(t, "\x1b]2;[box] ab\a", string(s.Take([]byte("\x1b]0;a\r\x1db\a"))))
}

func TestTextIsWrappedAnewAtAnotherSize(t *testing.T) {
	s := New(Size{3, 6})
	s.Take([]byte("one\r\nabcde界fg\r\n> "))
	require.Equal(t, "abcde|界fg|>", s.text())
	s.Resize(Size{4, 12})
	require.Equal(t, "one|abcde界fg|>|", s.text())
	require.Equal(t, position{2, 2}, s.position)
}

// A second Screen stands for the user's terminal.
func TestATerminalShowsTheSameHoweverItGotThere(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "wxyz", "界", "e\u0301", "\r", "\n", "\t", "\b", "\x1b[A", "\x1b[2B", "\x1b[9C", "\x1b[2;3H", "\x1b[K", "\x1b[1K", "\x1b[J", "\x1b[2J", "\x1b[L", "\x1b[M",
		"\x1b[2X", "\x1b[S", "\x1b[T", "\x1bM", "\x1b[2;3r", "\x1b[r", "\x1b[1;44m", "\x1b[m", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25l", "\x1b[?1002h", "\x1b[>5u",
		"\x1b[<u", "\x1b[>4;2m", "\x1b=", "\x1b(0", "\x1b(B", "\x1b[3b", "\x1bc",
	})
	rapid.Check(t, func(t *rapid.T) {
		size := Size{4, 7}
		s, live, late := New(size), New(size), New(size)
		for _, piece := range rapid.SliceOfN(pieces, 0, 60).Draw(t, "output") {
			live.Take(s.Take([]byte(piece)))
			live.Take(s.Cover("a notice"))
			live.Take(s.Uncover())
		}
		live.Take(s.StepAside())
		live.Take([]byte("a question"))
		live.Take(s.Resume())
		late.Take(s.Paint())
		for _, terminal := range []*Screen{live, late} {
			require.Equal(t, s.text(), terminal.text())
			require.Equal(t,
				[]any{min(s.x, size.Columns-1), s.y, s.modes, s.pen, s.top, s.end, s.isAlternate()},
				[]any{min(terminal.x, size.Columns-1), terminal.y, terminal.modes, terminal.pen, terminal.top, terminal.end, terminal.isAlternate()})
			terminal.Take(s.Leave())
			require.Equal(t, []any{modes{}, pen{}, false, false, 0}, []any{terminal.modes, terminal.pen, terminal.hasMargins(), terminal.isAlternate(), terminal.x})
		}
	})
}

func FuzzScreen(f *testing.F) {
	f.Add([]byte("界界\x1b[2D\x1b[P\x1b[4hx\x1b[9@\x1b[?1049h\x1b[2;3r\n\n\x1b7"), uint8(2), uint8(3))
	f.Fuzz(func(t *testing.T, output []byte, rows, columns uint8) {
		s := New(Size{5, 8})
		for range 2 {
			passed := string(s.Take(output))
			require.NotContains(t, passed, "\x1bP")
			require.NotContains(t, passed, "\x1b]5")
			s.Resize(Size{int(rows), int(columns)})
			_, _, _, _ = s.Paint(), s.Uncover(), s.Resume(), s.Leave()
		}
	})
}
