//go:build linux

package images_test

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/cmd/internal/userns/usernstest"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/image/store"
)

// A seen is a file as the namespace's root sees it.
type seen struct {
	// Status is "MODE UID:GID".
	Status     string
	Links      int
	Modified   int64
	Content    string
	Attributes string
}

var look = userns.Register("look", func(struct{}, []*os.File) (map[string]seen, error) {
	tree := map[string]seen{}
	return tree, filepath.Walk(".", func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == "." {
			return err
		}
		status := info.Sys().(*syscall.Stat_t)
		file := seen{Status: fmt.Sprintf("%o %d:%d", status.Mode, status.Uid, status.Gid), Links: int(status.Nlink), Modified: info.ModTime().Unix()}
		if file.Content, _ = os.Readlink(path); info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			file.Content = string(content)
		}
		names := make([]byte, 1024)
		n, err := unix.Llistxattr(path, names)
		file.Attributes = string(names[:max(n, 0)])
		tree[path] = file
		return err
	})
})

func (f fixture) look(image *store.Image) map[string]seen {
	tree, err := look.Run(f.t.Context(), f.mapping, struct{}{}, userns.Options{Dir: image.Root})
	require.NoError(f.t, err)
	return tree
}

func layered(t *testing.T, layers ...[]imagetest.Entry) string {
	var streams [][]byte
	for _, entries := range layers {
		streams = append(streams, imagetest.Tar(t, entries...))
	}
	return imagetest.Layout(t, imagetest.Image(t, imagetest.Config{}, streams...))
}

func special(kind byte, name, target string) imagetest.Entry {
	return imagetest.Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o644}}
}

func withAttributes(entry imagetest.Entry, pairs ...string) imagetest.Entry {
	entry.PAXRecords = map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		entry.PAXRecords["SCHILY.xattr."+pairs[i]] = pairs[i+1]
	}
	return entry
}

func file(name string) imagetest.Entry { return imagetest.File(name, name, 0o644) }

func TestFilesKeepWhatTheMappingAllows(t *testing.T) {
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		entries := []imagetest.Entry{
			imagetest.Directory("closed", 0).OwnedBy(5, 6), imagetest.File("closed/file", "kept", 0),
			imagetest.File("sudo", "", 0o4755), special(tar.TypeLink, "sudoedit", "sudo"),
			imagetest.File("wall", "", 0o2755).OwnedBy(0, 5),
			imagetest.File("far", "", 0o6755).OwnedBy(2_000_000_000, 2_000_000_000),
			withAttributes(imagetest.File("ping", "", 0o755).OwnedBy(1000, 1001), "security.capability", netRaw, "user.note", "kept"),
			imagetest.Symlink("link", "/sudo").OwnedBy(9, 9), special(tar.TypeFifo, "fifo", ""),
		}
		for i := range entries {
			entries[i].ModTime = time.Unix(1_000_000_000, 0)
		}
		f := newFixture(t, m)
		tree := f.look(f.get(layered(t, entries)))
		for name, want := range map[string][2]string{
			"closed": {"40000 5:6", "40000 0:0"}, "closed/file": {"100000 0:0", "100000 0:0"},
			"sudo": {"104755 0:0", "104755 0:0"}, "wall": {"102755 0:5", "100755 0:0"}, "far": {"100755 65534:65534", "100755 0:0"},
			"ping": {"100755 1000:1001", "100755 0:0"}, "link": {"120777 9:9", "120777 0:0"}, "fifo": {"10644 0:0", "10644 0:0"},
		} {
			if m.Kind == userns.Single {
				want[0] = want[1]
			}
			require.Equal(t, want[0], tree[name].Status, name)
			require.EqualValues(t, 1_000_000_000, tree[name].Modified, name)
		}
		require.Equal(t, "kept", tree["closed/file"].Content)
		require.Equal(t, 2, tree["sudoedit"].Links)
		require.Contains(t, tree["ping"].Attributes, "security.capability")
		require.Contains(t, tree["ping"].Attributes, "user.note")
	})
}

func TestLayersAreFlattened(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		tree := f.look(f.get(layered(t, []imagetest.Entry{
			file("gone/file"), file("opaque/old"), file("opaque/both/old"), file("to-file/old"), file("to-directory"),
			file("usr/lib/old"), imagetest.Symlink("lib", "/usr/lib"), file("first"), special(tar.TypeLink, "second", "first"),
		}, []imagetest.Entry{
			file(".wh.gone"), file("opaque/both/new"), file("opaque/.wh..wh..opq"), file("opaque/new"),
			file("to-file"), imagetest.Directory("to-directory", 0o755), file("to-directory/new"),
			file("lib/new"), file("lib/.wh.old"), file("usr/lib/.wh.new"), imagetest.File("first", "changed", 0o644),
		})))
		var names []string
		for name := range tree {
			names = append(names, name)
		}
		require.ElementsMatch(t, strings.Fields(`opaque opaque/both opaque/both/new opaque/new to-file to-directory to-directory/new
			usr usr/lib usr/lib/new lib first second`), names)
		require.Equal(t, "changed", tree["first"].Content)
		require.Equal(t, "first", tree["second"].Content)
	})
}

func TestAHostileLayerStaysInItsImage(t *testing.T) {
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		f := newFixture(t, m)
		// The namespace's root could write here, by either path.
		victim := filepath.Join(f.data, "victim")
		require.NoError(t, os.WriteFile(victim, []byte("safe"), 0o600))
		require.NoError(t, m.Give(victim))
		const up = "../../../../../"

		f.refuses(layered(t, []imagetest.Entry{special(tar.TypeLink, "hard", victim)}), `"hard"`)
		f.refuses(layered(t, []imagetest.Entry{imagetest.Symlink("up", up), special(tar.TypeLink, "hard", "up/victim")}), `"hard"`)
		f.refuses(layered(t, []imagetest.Entry{file(".wh...")}), "whiteout")
		f.refuses(layered(t, []imagetest.Entry{imagetest.Symlink("loop", "loop"), file("loop/\x1b[2J")}), `"loop/\x1b[2J"`)

		tree := f.look(f.get(layered(t, []imagetest.Entry{
			imagetest.Symlink("up", up), imagetest.Symlink("absolute", f.data), imagetest.Symlink("direct", victim),
		}, []imagetest.Entry{
			file("up/.wh.victim"), file("absolute/.wh.victim"), file("absolute/.wh..wh..opq"), file(up + ".wh.victim"),
		}, []imagetest.Entry{
			file(up + "dots"), file("../image.json"), file("up/victim"), file("absolute/victim"), file("direct"),
			withAttributes(imagetest.Directory("marked", 0o755), "user.overlay.opaque", "y", "user.overlay.redirect", "/", "trusted.overlay.opaque", "y"),
			special(tar.TypeChar, "deletion", ""), special(tar.TypeBlock, "disk", ""), special(tar.TypeLink, "again", "disk"),
		})))
		for _, name := range []string{"dots", "image.json", "victim", victim[1:], "direct"} {
			require.Equal(t, "100644 0:0", tree[name].Status, name)
		}
		require.NotContains(t, tree["marked"].Attributes, "overlay")
		for _, name := range []string{"deletion", "disk", "again"} {
			require.NotContains(t, tree, name)
		}
		content, err := os.ReadFile(victim)
		require.NoError(t, err)
		require.Equal(t, "safe", string(content))
		beside, err := os.ReadDir(f.data)
		require.NoError(t, err)
		require.Len(t, beside, 2)
	})
}
