package usertext

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAByteOrderMarkChangesContent(t *testing.T) {
	for content, want := range map[string]string{
		"": "", "a": "a", "é\r\n": "é\r\n", "\xff": "\xff", "a\x00": "a\x00",
		"\uFEFF": "", "\uFEFFé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "\xff\xfea\x00b": "a\uFFFD",
	} {
		require.Equal(t, want, string(Decode([]byte(content))), "%q", content)
	}
}

func TestAListMayHaveSpacesAndBeRepeated(t *testing.T) {
	var list List
	require.NoError(t, list.Set(""))
	require.Equal(t, List{}, list)
	require.NoError(t, list.Set(" a, b ,\u00a0c,"))
	require.NoError(t, list.Set("d"))
	require.Equal(t, List{"a", "b", "c", "d"}, list)
}
