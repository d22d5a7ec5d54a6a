package text

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEscapeTouchesOnlyWhatIsNotUTF8(t *testing.T) {
	got, escaped := Escape([]byte("A\r\n\x00\xff€\ufffd\xe2\x82"))
	require.Equal(t, "A\r\n\x00\\xff€\ufffd\\xe2\\x82", got)
	require.True(t, escaped)
	_, escaped = Escape([]byte("\ufffd"))
	require.False(t, escaped)
}

func TestReplaceKeepsLineEndings(t *testing.T) {
	for _, c := range []struct{ file, old, replacement, want string }{
		{"k=1\r\nm=2\r\nz=3", "m=2", "m=9", "k=1\r\nm=9\r\nz=3"},
		{"k=1\r\nm=2\r\nz=3", "k=1\nm=2", "a\nb\r\nc", "a\r\nb\r\nc\r\nz=3"},
		{"\ufeffa\nb\r\n\xff", "a\n", "x\ny\n", "\ufeffx\ny\nb\r\n\xff"},
		{"one", "one", "a\nb", "a\nb"},
	} {
		got, err := Replace(c.file, c.old, c.replacement)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
}

func TestReplaceWantsOnePlace(t *testing.T) {
	for old, want := range map[string]string{"": "empty", "c": "not in the file", "aa": "more than once", "b": "line 2 and last on line 3"} {
		_, err := Replace("aaa\nb\nb\n", old, "x")
		require.ErrorContains(t, err, want)
	}
}
