package console

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// keysIn returns the keys among the pieces, with a pause after each, and checks that no byte is lost.
func keysIn(t *testing.T, pieces ...string) (keys string) {
	var d decoder
	var sent, passed string
	for _, piece := range pieces {
		inputs := d.decode([]byte(piece))
		if sent += piece; d.isHolding() {
			inputs = append(inputs, d.flush())
		}
		for _, in := range inputs {
			if passed += string(in.raw); in.isPrefix() {
				keys += "^"
			} else if in.kind == key && in.letter != esc {
				keys += string(in.letter)
			}
		}
	}
	require.Equal(t, sent, passed)
	return keys
}

func TestKeysAreKnownInEachSpelling(t *testing.T) {
	for _, typed := range [][]string{
		{"\x1dd"}, {"\x1b", "\x1d", "D"}, {"\x1b]", "\x1dd"}, {"\x1b[93;5u", "d"}, {"\x1b[27;5;93~d"}, {"\x1b[53;5ud"}, {"\x1b[1098::93;133ud"},
		{"\x1b[57442;5u\x1b[93;5:1u\x1b[93;5:3u\x1b[57442;1:3u\x1b[100u\x1b[100;1:3u"},
	} {
		require.Equal(t, "^d", keysIn(t, typed...), "%q", typed)
	}
}

func TestNoPartOfAReplyIsAKey(t *testing.T) {
	for _, sent := range []string{
		"\x1b[0n", "\x1b[?2004;1$y", "\x1b[?97u", "\x1b]11;rgb:aaaa/0000/0000\x1b\\", "\x1b]10;rgb:a/a/a\a", "\x1bP>|a terminal\x1b\\",
		"\x1b[Moan", "\x1b[200~\x1dqa\x1b[201~", "\x1bOa",
	} {
		for cut := range len(sent) {
			require.Equal(t, "x", keysIn(t, sent[:cut], sent[cut:], "x"), "%q, cut at %d", sent, cut)
		}
	}
}
