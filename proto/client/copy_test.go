package client

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACopyOutWritesNothingBesideItsDestination(t *testing.T) {
	file := func(name string) *tar.Header { return &tar.Header{Name: name, Mode: 0o644} }
	top := &tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755}
	for name, test := range map[string]struct {
		entries []*tar.Header
		refused bool
	}{
		"a file under another name": {[]*tar.Header{file("neighbour")}, false},
		"a second file":             {[]*tar.Header{file("copy"), file("neighbour")}, true},
		"a hard link":               {[]*tar.Header{{Name: "copy", Typeflag: tar.TypeLink, Linkname: "neighbour"}}, true},
		"a name that climbs":        {[]*tar.Header{top, file("../neighbour")}, true},
		"a path through a link":     {[]*tar.Header{top, {Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, file("up/neighbour")}, true},
		"nothing":                   {nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			var stream bytes.Buffer
			w := tar.NewWriter(&stream)
			for _, entry := range test.entries {
				require.NoError(t, w.WriteHeader(entry))
			}
			require.NoError(t, w.Close())
			directory := t.TempDir()
			neighbour := filepath.Join(directory, "neighbour")
			require.NoError(t, os.WriteFile(neighbour, []byte("mine"), 0o600))

			err := unpackAs(t.Context(), &stream, filepath.Join(directory, "copy"))
			require.Equal(t, test.refused, err != nil, err)
			content, err := os.ReadFile(neighbour)
			require.NoError(t, err)
			require.Equal(t, "mine", string(content))
		})
	}
}
