package outline

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzATreeIsTheStartOfTheWhole(f *testing.F) {
	root := f.TempDir()
	whole := []string{"\x01", "a", `a"é`, "b", "a/a", "a/b", "b/c", "a/a/x", "b/c/d", "b/c/d/e"}
	for _, name := range whole {
		if slices.ContainsFunc(whole, func(other string) bool { return strings.HasPrefix(other, name+"/") }) {
			require.NoError(f, os.Mkdir(root+"/"+name, 0o755))
		} else {
			require.NoError(f, os.WriteFile(root+"/"+name, []byte(name), 0o644))
		}
	}
	f.Add(uint8(15), uint8(15), uint8(15), uint16(9999), uint16(9999))
	f.Add(uint8(1), uint8(5), uint8(2), uint16(200), uint16(900))
	f.Fuzz(func(t *testing.T, depth, entries, calls uint8, metadataBytes, resultBytes uint16) {
		params := treeParams(root)
		params.MaxDepth, params.MaxEntries, params.MaxDirectoryCalls = 1+uint32(depth%16), 1+uint32(entries%16), 1+uint32(calls%16)
		params.MetadataByteLimit, params.ResultByteLimit = 1+uint64(metadataBytes), 128+uint64(resultBytes)
		listed, truncated := strings.CutSuffix(outlineOf(t, params), "…")
		paths := strings.Fields(listed)
		require.Equal(t, whole[:len(paths)], paths)
		require.Equal(t, len(paths) < len(whole), truncated)
		require.LessOrEqual(t, len(paths), int(params.GetMaxEntries()))
		for _, name := range paths {
			require.Less(t, strings.Count(name, "/"), int(params.GetMaxDepth()))
		}
	})
}

func FuzzSlicesAddUpToADocument(f *testing.F) {
	f.Add("\uFEFF# é\r\n\"😀\"\x01\u2028", uint8(40), uint8(0))
	f.Add("\xff", uint8(0), uint8(0))
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, text string, times, spare uint8) {
		text = strings.Repeat(text[:min(len(text), 64)], 1+int(times%64))
		require.NoError(t, os.WriteFile(root+"/DOC", []byte(text), 0o644))
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			text = "READ UNSUPPORTED"
		}
		params := documentParams(root)
		params.ResultByteLimit = 2*uint64(len(root)) + 700 + uint64(spare)
		require.Equal(t, []string{"/DOC: " + text}, discover(t, params))
	})
}
