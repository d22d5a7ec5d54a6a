package workspace

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzConfigKeepsEveryByte(f *testing.F) {
	f.Add([]byte("\ufeff[a \"b\\\"]\"] c = \"d\\\r\n\" ; e\\\n[f.g]\nh\ni = \\"))
	f.Fuzz(func(t *testing.T, content []byte) {
		config := parseConfig(content)
		require.Equal(t, string(content), string(config.bytes()))
		require.LessOrEqual(t, len(scrubConfig(config)), len(content))
	})
}

func FuzzIndexInventsNoEntry(f *testing.F) {
	entry := strings.Repeat("\x00", 62)
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry + "a\x00link\x00\x00\x00\x10\x00\x00\x00\x01\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\xff\xff" + entry[:20]))
	f.Add([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + entry + "\xff\xff\x01a\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		names, link := parseIndex(content, 20)
		require.LessOrEqual(t, len(names), len(content)/len(entry))
		blankDeleted(names, link)
	})
}
