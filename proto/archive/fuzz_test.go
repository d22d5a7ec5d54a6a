//go:build linux

package archive_test

import (
	"archive/tar"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/archive"
)

// headersOf makes an entry of every three bytes. Unlike a changed archive, these always pass tar's checksum.
func headersOf(script []byte) (headers []tar.Header) {
	names := []string{".", "a", "b", "a/a", "a/b", "b/a", "a/a/f", "a/f", "./b//", "..", "../outside", "../outside/f", "a/../../outside/f", "../../outside"}
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}
	for ; len(script) >= 3 && len(headers) < 12; script = script[3:] {
		header := link(kinds[script[0]%4], names[int(script[1])%len(names)], names[int(script[2])%len(names)])
		if header.Mode = 0o500 | int64(script[0]&^3); header.Typeflag == tar.TypeReg {
			header.Name, header.Size = header.Name+"/.", int64(script[2])
		}
		headers = append(headers, header)
	}
	return headers
}

func FuzzWhatIsUnpackedStaysInsideAndPacksAgain(f *testing.F) {
	f.Add([]byte{1, 1, 0, 0, 7, 3, 3, 2, 7, 2, 4, 10})
	f.Add([]byte{2, 1, 10, 0, 7, 3})
	f.Add([]byte{2, 1, 10, 3, 2, 7})
	f.Fuzz(func(t *testing.T, script []byte) {
		dir := scratch(t)
		write(t, dir+"/in/outside/f", "mine")
		before := describe(t, dir+"/in/outside")
		_ = archive.Unpack(t.Context(), stream(t, headersOf(script)...), dir+"/in/to")
		require.Equal(t, before, describe(t, dir+"/in/outside"))
		for parent, entries := range map[string]int{dir: 1, dir + "/in": 2} {
			beside, err := os.ReadDir(parent)
			require.NoError(t, err)
			require.Len(t, beside, entries)
		}

		require.NoError(t, archive.Unpack(t.Context(), pack(t, dir+"/in/to"), dir+"/copy"))
		require.Equal(t, describe(t, dir+"/in/to"), describe(t, dir+"/copy"))
	})
}
