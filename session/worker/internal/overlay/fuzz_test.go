package overlay

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/archive/tartree"
)

// A model is a tree by its paths. Each has "/" for a directory, "->" and a link's target, or a file's text.
type model map[string]string

func modelOf(t *testing.T, dir string) model {
	m := model{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			m[name] = "/"
		case entry.Type() == fs.ModeSymlink:
			m[name], err = os.Readlink(path.Join(dir, name))
			m[name] = "->" + m[name]
		default:
			var text []byte
			text, err = os.ReadFile(path.Join(dir, name))
			m[name] = string(text)
		}
		return err
	}))
	return m
}

func (m model) clear(dir string) {
	maps.DeleteFunc(m, func(name, _ string) bool { return strings.HasPrefix(name, dir+"/") })
}

// apply follows the OCI's rules for one entry of a layer.
func (m model) apply(header *tar.Header, text string) {
	name := header.Name
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		m[dir] = "/"
	}
	hidden, isMarker := strings.CutPrefix(path.Base(name), whiteoutPrefix)
	switch {
	case path.Base(name) == opaqueMarker:
		m.clear(path.Dir(name))
	case isMarker:
		name = path.Join(path.Dir(name), hidden)
		m.clear(name)
		delete(m, name)
	case header.Typeflag == tar.TypeDir:
		m[name] = "/"
	default:
		m[name] = map[byte]string{tar.TypeReg: text, tar.TypeSymlink: "->" + header.Linkname, tar.TypeLink: m[header.Linkname]}[header.Typeflag]
		m.clear(name)
	}
}

// A plain directory stands in for the overlay, which would need a namespace. Every three bytes make an entry.
func FuzzImportAgreesWithAModel(f *testing.F) {
	names := []string{
		"work", "work/a", "work/b", "work/a/a", "work/a/b", "work/b/a", "work/a/a/f", "work/out", "work/out/f", "outside", "outside/f", "work/../outside/f",
		"work/.wh.a", "work/.wh.b", "work/a/.wh.a", "work/out/.wh.f", "work/.wh...", "work/" + opaqueMarker, "work/a/" + opaqueMarker, "work/out/" + opaqueMarker,
	}
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}
	f.Add([]byte{0, 18, 0, 0, 6, 0, 0, 13, 0, 3, 5, 6, 2, 4, 9})
	f.Add([]byte{0, 1, 0, 1, 2, 0, 0, 15, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		dir := t.TempDir()
		require.NoError(t, errors.Join(
			os.MkdirAll(dir+"/work/a/a", 0o755), os.Mkdir(dir+"/outside", 0o755), os.Symlink("../outside", dir+"/work/out"),
			os.WriteFile(dir+"/work/b", []byte("b"), 0o644), os.WriteFile(dir+"/work/a/a/f", []byte("f"), 0o644), os.WriteFile(dir+"/outside/f", []byte("mine"), 0o644)))
		before := modelOf(t, dir)
		want := maps.Clone(before)

		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for i := 0; i+3 <= min(len(script), 36); i += 3 {
			header := &tar.Header{Typeflag: kinds[script[i]%4], Name: names[int(script[i+1])%len(names)], Linkname: names[int(script[i+2])%len(names)], Mode: 0o755}
			var text string
			if header.Typeflag == tar.TypeReg {
				text, header.Size = string('A'+rune(i)), 1
			}
			require.NoError(t, w.WriteHeader(header))
			_, err := w.Write([]byte(text))
			require.NoError(t, err)
			want.apply(header, text)
		}
		require.NoError(t, w.Close())

		fd, err := unix.Open(dir+"/work", unix.O_PATH|unix.O_CLOEXEC, 0)
		require.NoError(t, err)
		target, err := tartree.NewMountTarget(fd)
		require.NoError(t, err)
		im := importer{ctx: t.Context(), layers: []Layer{{Path: "/work"}}, targets: map[string]*tartree.Target{"/work": target}, written: map[string]bool{}}
		err = errors.Join(tartree.Read(t.Context(), &archive, im.put), target.Close())

		got := modelOf(t, dir)
		if err == nil {
			require.Equal(t, want, got)
		}
		before.clear("work")
		got.clear("work")
		require.Equal(t, before, got, "something changed outside the overlay")
	})
}
