package hostfs

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// offer returns a writable folder, and the directory that has only it.
func offer(t *testing.T) (_ Folders, outside string) {
	outside = t.TempDir()
	require.NoError(t, os.MkdirAll(outside+"/folder/sub", 0o755))
	folders, err := Open(Offer{outside + "/folder", true})
	require.NoError(t, err)
	t.Cleanup(folders.Close)
	return folders, outside
}

func streamOf(t *testing.T, headers ...tar.Header) io.Reader {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, header := range headers {
		require.NoError(t, w.WriteHeader(&header))
	}
	require.NoError(t, w.Close())
	return &stream
}

func untallied(int64) {}

func TestALinkPutInPlaceAfterTheCheckLeadsNowhere(t *testing.T) {
	folders, outside := offer(t)
	place, err := folders.Locate("sub")
	require.NoError(t, err)
	require.NoError(t, place.PackTree(t.Context(), io.Discard, untallied))

	require.NoError(t, os.Remove(place.String()))
	require.NoError(t, os.Symlink("..", place.String()))
	require.ErrorContains(t, place.PackTree(t.Context(), io.Discard, untallied), "escapes")
	require.Error(t, place.Unpack(t.Context(), streamOf(t, tar.Header{Name: "new"}), true, untallied))
	require.NoFileExists(t, outside+"/new")
}

func TestAStreamWritesOnlyWhatWasAskedFor(t *testing.T) {
	folders, outside := offer(t)
	top, _ := folders.Locate(".")
	require.NoError(t, top.Unpack(t.Context(), streamOf(t, tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o777}), true, untallied))
	info, err := os.Stat(top.String())
	require.NoError(t, err)
	require.Zero(t, info.Mode()&0o022)

	require.NoError(t, top.Join("one").Unpack(t.Context(), streamOf(t, tar.Header{Name: "sub/a"}, tar.Header{Name: "b"}), false, untallied))
	require.Error(t, top.Unpack(t.Context(), streamOf(t, tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/c"}), true, untallied))
	var all []string
	require.NoError(t, filepath.WalkDir(outside, func(path string, _ os.DirEntry, err error) error {
		all = append(all, path[len(outside):])
		return err
	}))
	require.Equal(t, []string{"", "/folder", "/folder/one", "/folder/sub", "/folder/up"}, all)
}

func TestAFIFOIsRefusedAtOnce(t *testing.T) {
	folders, _ := offer(t)
	place, _ := folders.Locate("fifo")
	require.NoError(t, unix.Mkfifo(place.String(), 0o600))
	_, _, err := place.OpenFile()
	require.ErrorContains(t, err, "neither a file nor a directory")
}

func TestAHomeIsKnownByAnyName(t *testing.T) {
	_, outside := offer(t)
	link := t.TempDir() + "/home"
	require.NoError(t, os.Symlink(outside+"/folder", link))
	t.Setenv("HOME", link)
	for directory, want := range map[string]bool{"/": true, outside: true, outside + "/folder": true, link: true, link + "/sub": false} {
		require.Equal(t, want, HoldsHome(directory), directory)
	}
}

func TestEveryLinkOnTheWayCountsAsPartOfAFile(t *testing.T) {
	folders, outside := offer(t)
	require.NoError(t, os.WriteFile(outside+"/real", nil, 0o600))
	for link, target := range map[string]string{
		"direct": "real", "loop": "loop", "dangling": "folder/absent",
		"folder/hop": "../real", "chained": outside + "/folder/hop",
		"folder/up": "..", "through": "folder/up/real", "down": "folder/sub", "away": "/",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(outside, link)))
	}
	for name, want := range map[string]bool{
		"real": false, "direct": false, "loop": false, "absent/below": false,
		"folder": true, "folder/absent/below": true, "folder/hop": true, "chained": true, "through": true, "dangling": true,
		"down/../token": true, "away/../folder/token": true,
	} {
		require.Equal(t, want, folders.CanChange(outside+"/"+name), name)
	}
	require.False(t, folders.CanChange(""))
}
