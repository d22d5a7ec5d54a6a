//go:build linux

package images_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/cmd/internal/userns/usernstest"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/image/store"
)

// stalledVariable makes the test binary start an image in that data directory, and never finish it.
const stalledVariable = "SANDBOX_TEST_STALLED"

func TestMain(m *testing.M) {
	userns.Dispatch()
	if data := os.Getenv(stalledVariable); data != "" {
		mapping, _ := userns.Find()
		_, err := images.Open(data, mapping).Make(context.Background(), store.Recipe{Name: "built", Build: func(to io.Writer) error {
			archive := tar.NewWriter(to)
			_ = archive.WriteHeader(&tar.Header{Name: "half", Size: 4 << 20})
			_, _ = archive.Write(make([]byte, 2<<20)) // more than the pipes hold, so the file exists
			_, _ = os.Stdout.WriteString("!")
			_, err := os.Stdin.Read(make([]byte, 1))
			return err
		}})
		panic(err)
	}
	m.Run()
}

type fixture struct {
	*store.Store
	t       *testing.T
	mapping userns.Mapping
	data    string
}

func newFixture(t *testing.T, m userns.Mapping) fixture {
	data := usernstest.Directory(t, m)
	return fixture{images.Open(data, m), t, m, data}
}

// asUser runs test as an ordinary account with a range of IDs.
func asUser(t *testing.T, test func(t *testing.T, f fixture)) {
	usernstest.With(t, userns.Range, func(t *testing.T, m userns.Mapping) { test(t, newFixture(t, m)) })
}

func (f fixture) get(reference string) *store.Image {
	f.t.Helper()
	image, err := f.Get(f.t.Context(), reference, store.Options{})
	require.NoError(f.t, err)
	f.t.Cleanup(image.Release)
	return image
}

func (f fixture) refuses(reference, cause string) {
	f.t.Helper()
	before := f.entries("trees")
	_, err := f.Get(f.t.Context(), reference, store.Options{})
	require.ErrorContains(f.t, err, cause)
	require.Equal(f.t, before, f.entries("trees"))
	require.Empty(f.t, f.entries("work"))
}

func (f fixture) entries(part string) []string {
	found, err := filepath.Glob(filepath.Join(f.data, "images", "*", part, "*"))
	require.NoError(f.t, err)
	return found
}

func (f fixture) prune(inUse ...string) (ids []string) {
	f.t.Helper()
	removed, err := f.Prune(f.t.Context(), func() ([]string, error) { return inUse, nil })
	require.NoError(f.t, err)
	for _, entry := range removed {
		ids = append(ids, entry.ID)
	}
	return ids
}

func wordLayer(t *testing.T, word string) []byte {
	return imagetest.Tar(t, imagetest.File("word", word, 0o644))
}

func wordImage(t *testing.T, word string) v1.Image {
	return imagetest.Image(t, imagetest.Config{}, wordLayer(t, word))
}

func wordOf(t *testing.T, image *store.Image) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(image.Root, "word"))
	require.NoError(t, err)
	return string(content)
}

func gzipped(t *testing.T, content []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(content)
	require.NoError(t, errors.Join(err, writer.Close()))
	return compressed.Bytes()
}

func zstandard(t *testing.T, content []byte) []byte {
	writer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return writer.EncodeAll(content, nil)
}

func saved(t *testing.T, words ...string) []byte {
	named := map[name.Reference]v1.Image{}
	for _, word := range words {
		tag, err := name.NewTag("words:" + word)
		require.NoError(t, err)
		named[tag] = wordImage(t, word)
	}
	var archive bytes.Buffer
	require.NoError(t, tarball.MultiRefWrite(named, &archive))
	return archive.Bytes()
}

func TestAFileIsTakenAnewOnceItHasChanged(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		t.Chdir(t.TempDir())
		write := func(content []byte) { require.NoError(t, os.WriteFile("a:file", content, 0o600)) }
		write(wordLayer(t, "one"))
		first := f.get("tar:a:file")
		require.Equal(t, "one", wordOf(t, first))
		write(wordLayer(t, "two"))
		require.Equal(t, "two", wordOf(t, f.get("tar:a:file")))
		require.Equal(t, "one", wordOf(t, first))
		for _, compressed := range [][]byte{gzipped(t, wordLayer(t, "one")), zstandard(t, wordLayer(t, "one"))} {
			write(compressed)
			require.Equal(t, first.Root, f.get("tar:a:file").Root)
		}
		f.refuses("docker-archive:a:file", "tar:FILE")

		write(gzipped(t, saved(t, "three")))
		require.Equal(t, "three", wordOf(t, f.get("docker-archive:a:file")))
		write(saved(t, "four", "five"))
		require.Equal(t, "five", wordOf(t, f.get("docker-archive:a:file:words:five")))
		f.refuses("docker-archive:a:file", "several images")

		write(nil)
		f.refuses("tar:a:file", "empty")
		write(wordLayer(t, strings.Repeat("cut", 1000))[:2000])
		f.refuses("tar:a:file", "damaged")
		f.refuses("tar:absent", "no such file")
		f.refuses("tar:.", "not a regular file")
		f.refuses("oci:.", "no OCI layout")
		f.refuses("./a:file", "tar:FILE")
	})
}

func TestALayoutGivesItsImageAndItsConfiguration(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		config := imagetest.Config{Env: []string{"A=b"}, WorkingDir: "/srv", User: "app:staff"}
		made := imagetest.Image(t, config, wordLayer(t, "one"))
		reference := imagetest.Layout(t, made)
		image := f.get(reference)
		id, err := made.ConfigName()
		require.NoError(t, err)
		require.Equal(t, id.String(), image.ID)
		require.Equal(t, store.Config{Env: config.Env, WorkingDir: "/srv", User: "app:staff"}, image.Config)

		path, err := layout.Write(strings.TrimPrefix(reference, "oci:"), empty.Index)
		require.NoError(t, err)
		for _, word := range []string{"two", "three"} {
			require.NoError(t, path.AppendImage(wordImage(t, word), layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": word})))
		}
		f.refuses(reference, ":two, :three")
		f.refuses(reference+":four", `no tag "four"`)
		require.Equal(t, "three", wordOf(t, f.get(reference+":three")))
		require.DirExists(t, f.get(imagetest.Layout(t, imagetest.Image(t, config))).Root)

		layers, err := wordImage(t, "two").Layers()
		require.NoError(t, err)
		digest, err := layers[0].Digest()
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(string(path), "blobs", "sha256", digest.Hex), wordLayer(t, "owt"), 0o600))
		f.refuses(reference+":two", "digest")
	})
}

func TestAnEngineLoadsAFileAndGivesItBack(t *testing.T) {
	if exec.Command("docker", "version").Run() != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("needs Docker")
		}
		t.Skip("needs Docker")
	}
	m, err := userns.Find()
	require.NoError(t, err)
	f := newFixture(t, m)
	rootTar := filepath.Join(t.TempDir(), "root.tar")
	require.NoError(t, os.WriteFile(rootTar, gzipped(t, wordLayer(t, rootTar)), 0o600))
	tag := "a13n-store-test:" + filepath.Base(filepath.Dir(filepath.Dir(rootTar)))
	for word, reference := range map[string]string{rootTar: "tar:" + rootTar, tag: imagetest.Layout(t, wordImage(t, tag))} {
		parsed, err := store.Parse(reference)
		require.NoError(t, err)
		var archive bytes.Buffer
		require.NoError(t, parsed.WriteArchive(t.Context(), tag, &archive))
		load := exec.Command("docker", "load")
		load.Stdin = &archive
		output, err := load.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, word, wordOf(t, f.get("docker-daemon:"+tag)))
		require.NoError(t, exec.Command("docker", "rmi", tag).Run())
	}
	f.refuses("docker-daemon:"+tag, tag)
}

func TestManyAtOnceBuildOnce(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		var builds atomic.Int32
		var all sync.WaitGroup
		layer := wordLayer(t, "once")
		for range 4 {
			all.Go(func() {
				image, err := f.Make(t.Context(), store.Recipe{Name: "built", Build: func(to io.Writer) error {
					builds.Add(1)
					_, err := to.Write(layer)
					return err
				}})
				if assert.NoError(t, err) {
					t.Cleanup(image.Release)
					assert.FileExists(t, filepath.Join(image.Root, "word"))
				}
			})
		}
		all.Wait()
		require.EqualValues(t, 1, builds.Load())

		failure := errors.New("the build failed")
		_, err := f.Make(t.Context(), store.Recipe{Inputs: []byte("other"), Build: func(io.Writer) error { return failure }})
		require.ErrorIs(t, err, failure)
		require.Len(t, f.entries("trees"), 1)
		require.Empty(t, f.entries("work"))
	})
}

func TestAKillLeavesNoImage(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		stalled := exec.Command("/proc/self/exe")
		stalled.Env = append(os.Environ(), stalledVariable+"="+f.data)
		_, inputErr := stalled.StdinPipe()
		output, err := stalled.StdoutPipe()
		require.NoError(t, errors.Join(inputErr, err, stalled.Start()))
		_, err = output.Read(make([]byte, 1))
		require.NoError(t, err)
		require.Empty(t, f.prune())
		require.Len(t, f.entries("work/*/root"), 1, "a prune leaves an image that is arriving")
		require.NoError(t, stalled.Process.Kill())
		require.Error(t, stalled.Wait())
		require.Empty(t, f.entries("trees"))

		layer := wordLayer(t, "whole")
		image, err := f.Make(t.Context(), store.Recipe{Name: "built", Build: func(to io.Writer) error {
			_, err := to.Write(layer)
			return err
		}})
		require.NoError(t, err)
		defer image.Release()
		require.Equal(t, []string{filepath.Join(image.Root, "word")}, f.entries("trees/*/root"))
		require.Empty(t, f.entries("work"))
	})
}

func TestPruneLeavesWhatIsHeldOrUsed(t *testing.T) {
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		f := newFixture(t, m)
		require.Empty(t, f.prune())
		closed := imagetest.Tar(t, imagetest.Directory("closed", 0).OwnedBy(7, 7), imagetest.File("closed/file", "", 0))
		reference := imagetest.Layout(t, imagetest.Image(t, imagetest.Config{}, closed))
		unused, used, held := f.get(reference), f.get(imagetest.Layout(t, wordImage(t, "used"))), f.get(imagetest.Layout(t, wordImage(t, "held")))
		unused.Release()
		used.Release()
		listed, err := f.List()
		require.NoError(t, err)
		require.Contains(t, listed, store.Entry{Info: unused.Info, References: []string{reference}})

		_, err = f.Prune(t.Context(), func() ([]string, error) { return nil, io.ErrUnexpectedEOF })
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Equal(t, []string{unused.ID}, f.prune(used.ID))
		_, err = f.ByID(unused.ID)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.Equal(t, "held", wordOf(t, held))
		held.Release()
		require.ElementsMatch(t, []string{used.ID, held.ID}, f.prune())
		require.Empty(t, f.entries("*"))
	})
}

func TestOtherIDsGetATreeOfTheirOwn(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		reference, path := imagetest.Layout(t, wordImage(t, "one")), os.Getenv("PATH")
		t.Setenv("PATH", "")
		single, err := userns.Find()
		require.NoError(t, err)
		before, err := images.Open(f.data, single).Get(t.Context(), reference, store.Options{})
		require.NoError(t, err)
		before.Release()
		t.Setenv("PATH", path)
		require.NotEqual(t, before.Root, f.get(reference).Root)
		require.Equal(t, []string{before.ID}, f.prune())
		require.NoDirExists(t, before.Root)
	})
}

func TestPruneLeavesTheBaseOfWhatIsUsed(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		base := f.get(imagetest.Layout(t, wordImage(t, "base")))
		built, err := f.Make(t.Context(), store.Recipe{Base: base.ID, Build: func(io.Writer) error { return nil }})
		require.NoError(t, err)
		base.Release()
		require.Empty(t, f.prune())
		built.Release()
		require.Empty(t, f.prune(built.ID))
		require.ElementsMatch(t, []string{base.ID, built.ID}, f.prune())
	})
}
