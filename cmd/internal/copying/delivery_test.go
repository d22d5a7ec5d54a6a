package copying

import (
	"archive/tar"
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func deliver(t *testing.T, to Place, headers ...tar.Header) error {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, header := range headers {
		require.NoError(t, w.WriteHeader(&header))
	}
	require.NoError(t, w.Close())
	d := &Delivery{Base: to.Directory}
	defer d.Close()
	if err := d.receive(t.Context(), &stream, to); err != nil {
		return err
	}
	_, err := d.Write(t.Context())
	return err
}

// Root in a sandbox can replace the daemon, and send any stream.
func TestAStreamWritesOnlyWhatWasAskedFor(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	top := tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755}
	for name, headers := range map[string][]tar.Header{
		"nothing":                   {},
		"two files for one":         {{Name: "a"}, {Name: "b"}},
		"a directory for a file":    {{Name: "sub/", Typeflag: tar.TypeDir}},
		"a name that leads out":     {top, {Name: "../a"}},
		"a name twice":              {top, {Name: "a"}, {Name: "./a"}},
		"a hard link to the user's": {top, {Name: "a", Typeflag: tar.TypeLink, Linkname: ".env"}},
		"a way through the user's":  {top, {Name: "up/a"}},
		"a way through its own":     {top, {Name: "way", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "way/a"}},
	} {
		outside := realPath(t.TempDir())
		folder := outside + "/folder"
		require.NoError(t, os.Mkdir(folder, 0o700))
		require.NoError(t, os.WriteFile(folder+"/.env", nil, 0o600))
		require.NoError(t, os.Symlink("..", folder+"/up"))
		require.Error(t, deliver(t, Place{folder, "."}, headers...), name)
		require.NoFileExists(t, outside+"/a", name)
		require.NoFileExists(t, folder+"/a", name)
	}
}
