// Package imagetest makes small images for tests, with no container engine. Every account can read them.
package imagetest

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"
)

// Config has an image's Env, WorkingDir and User.
type Config = v1.Config

// An Entry is one of a layer's. Its Size is that of its Content.
type Entry struct {
	tar.Header
	Content string
}

// File is root's.
func File(name, content string, mode int64) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode}, content}
}

// Directory is root's.
func Directory(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

// Symlink is root's.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// OwnedBy returns the entry with another owner.
func (e Entry) OwnedBy(uid, gid int) Entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// Tar returns a layer.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, entry := range entries {
		entry.Size = int64(len(entry.Content))
		require.NoError(t, archive.WriteHeader(&entry.Header))
		_, err := io.WriteString(archive, entry.Content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return layer.Bytes()
}

// Image returns one for this machine, of uncompressed layers, the lowest first.
func Image(t testing.TB, config Config, layers ...[]byte) v1.Image {
	t.Helper()
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	require.NoError(t, err)
	for _, layer := range layers {
		image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.OCIUncompressedLayer))
		require.NoError(t, err)
	}
	return image
}

// Layout writes an image, and returns oci:DIR. It lasts as long as t.
func Layout(t testing.TB, image v1.Image) string {
	t.Helper()
	directory, err := os.MkdirTemp("", "a13n-image-") // only its owner can enter a t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	written, err := layout.Write(directory, empty.Index)
	require.NoError(t, err)
	require.NoError(t, written.AppendImage(image))
	require.NoError(t, filepath.WalkDir(directory, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o755) }))
	return "oci:" + directory
}

// BusyBox returns oci:DIR for an image of [BusyBoxLayer] and the extra entries, with a PATH.
func BusyBox(t testing.TB, extra ...Entry) string {
	t.Helper()
	return Layout(t, Image(t, Config{Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}}, BusyBoxLayer(t), Tar(t, extra...)))
}

// BusyBoxLayer has every applet in /bin, /tmp, and the accounts root, app (1000) and nobody.
func BusyBoxLayer(t testing.TB) []byte {
	t.Helper()
	path, program := staticBusyBox(t)
	entries := []Entry{
		Directory("bin", 0o755), Directory("etc", 0o755), Directory("root", 0o700), Directory("tmp", 0o1777),
		Directory("home", 0o755), Directory("home/app", 0o755).OwnedBy(1000, 1000),
		File("bin/busybox", program, 0o755),
		File("etc/passwd", "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", 0o644),
		File("etc/group", "root:x:0:\napp:x:1000:\nnogroup:x:65534:\n", 0o644),
	}
	applets, err := exec.Command(path, "--list").Output()
	require.NoError(t, err)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, Symlink("bin/"+applet, "busybox"))
		}
	}
	return Tar(t, entries...)
}

// Static returns oci:DIR for an image with no configuration, and one file: /busybox, as in `/busybox echo hello`.
func Static(t testing.TB) string {
	t.Helper()
	_, program := staticBusyBox(t)
	return Layout(t, Image(t, Config{}, Tar(t, File("busybox", program, 0o755))))
}

func staticBusyBox(t testing.TB) (path, content string) {
	t.Helper()
	path, _ = exec.LookPath("busybox")
	program, _ := os.ReadFile(path)
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		lacks(t, "a static BusyBox: the package busybox-static")
	}
	return path, string(program)
}

// Debian returns tar:FILE for the root file system that SANDBOX_TEST_DEBIAN names. Unpacking it takes seconds, so share the store.
func Debian(t testing.TB) string {
	t.Helper()
	path := os.Getenv("SANDBOX_TEST_DEBIAN")
	if path == "" {
		lacks(t, "a tar file of a Debian root in SANDBOX_TEST_DEBIAN")
	}
	return "tar:" + path
}

// DebianImage is [Debian] as an image, for [Push].
func DebianImage(t testing.TB) v1.Image {
	t.Helper()
	root, err := os.ReadFile(strings.TrimPrefix(Debian(t), "tar:"))
	require.NoError(t, err)
	return Image(t, Config{Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}}, root)
}

// Registry serves an empty registry on loopback for as long as t lasts, and returns its HOST:PORT.
func Registry(t testing.TB) string {
	t.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Push puts an image in a [Registry], and returns its reference, which is HOST:PORT/NAME[:TAG].
func Push(t testing.TB, reference string, image v1.Image) string {
	t.Helper()
	parsed, err := name.ParseReference(reference)
	require.NoError(t, err)
	require.NoError(t, remote.Write(parsed, image))
	return reference
}

func lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}
