//go:build linux

package archive_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/archive"
)

// scratch returns an empty directory, and takes from the test's thread root's right to ignore modes.
func scratch(t *testing.T) string {
	t.Helper()
	runtime.LockOSThread() // for good: the thread ends with the test
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	dir := t.TempDir()
	t.Cleanup(func() { unlock(dir) })
	return dir
}

func unlock(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

// describe returns all that an archive keeps of each entry in dir.
func describe(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		var stat unix.Stat_t
		require.NoError(t, unix.Lstat(path, &stat))
		content, _ := os.Readlink(path)
		if entry.Type().IsRegular() {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			content = fmt.Sprintf("%s, %d names", data, stat.Nlink)
		}
		entries[strings.TrimPrefix(path, dir)] = fmt.Sprintf("%o %v %s", stat.Mode, stat.Mtim, content)
		return nil
	}))
	return entries
}

func pack(t *testing.T, path string) *bytes.Buffer {
	t.Helper()
	var stream bytes.Buffer
	require.NoError(t, archive.Pack(t.Context(), &stream, path))
	return &stream
}

func stream(t testing.TB, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range headers {
		require.NoError(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("n"), int(header.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return &out
}

func file(name string) tar.Header { return tar.Header{Name: name, Mode: 0o644, Size: 3} }

func link(kind byte, name, to string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: to}
}

func TestATreeComesBackIdentical(t *testing.T) {
	dir := scratch(t)
	from, to := dir+"/from", dir+"/to"
	long := strings.Repeat("n", 255)
	for _, name := range []string{"bad\xff", "new\nline", "-é ", "..a", `back\slash`, long + "/" + long + "/" + long, "locked/in/f", "run"} {
		write(t, from+"/"+name, name)
	}
	write(t, from+"/large", strings.Repeat("0123456789", 50_000))
	require.NoError(t, os.Symlink("/no/where\xfe"+long, from+"/dangling"))
	require.NoError(t, os.Symlink("locked", from+"/to-directory"))
	require.NoError(t, os.Link(from+"/locked/in/f", from+"/second"))
	for name, mode := range map[string]uint32{"run": 0o751, "large": 0o400, "locked/in": 0o500, "locked": 0o1555, ".": 0o550} {
		require.NoError(t, unix.Chmod(from+"/"+name, mode))
	}
	for name := range describe(t, from) {
		at := unix.Timespec{Sec: int64(len(name))*1000 - 5000, Nsec: 123456789}
		require.NoError(t, unix.UtimesNanoAt(unix.AT_FDCWD, from+name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
	}

	for range 2 { // the second time, over the first
		require.NoError(t, archive.Unpack(t.Context(), pack(t, from), to))
		require.Equal(t, describe(t, from), describe(t, to))
	}
}

func TestAnythingButADirectoryHasItsBaseName(t *testing.T) {
	dir := scratch(t)
	write(t, dir+"/from/f", "text")
	require.NoError(t, os.Symlink(".", dir+"/from/l"))
	for _, name := range []string{"/f", "/l"} {
		require.NoError(t, archive.Unpack(t.Context(), pack(t, dir+"/from"+name), dir+"/to"))
		require.Equal(t, describe(t, dir+"/from")[name], describe(t, dir+"/to")[name])
	}
	require.ErrorIs(t, archive.Unpack(t.Context(), stream(t), dir+"/no/parent"), fs.ErrNotExist)
}

func TestSpecialFilesAndBitsAreLeftOut(t *testing.T) {
	dir := scratch(t)
	require.NoError(t, unix.Mkfifo(dir+"/pipe", 0o600))
	require.NotContains(t, pack(t, dir).String(), "pipe")
	require.ErrorContains(t, archive.Pack(t.Context(), io.Discard, dir+"/pipe"), "not a file")

	require.NoError(t, archive.Unpack(t.Context(), stream(t,
		tar.Header{Name: "suid", Mode: 0o6755}, tar.Header{Name: "sgid/", Mode: 0o2755},
		tar.Header{Name: "device", Typeflag: tar.TypeChar}, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}), dir+"/to"))
	entries := describe(t, dir+"/to")
	require.Len(t, entries, 3)
	require.Regexp(t, "^100755 ", entries["/suid"])
	require.Regexp(t, "^40755 ", entries["/sgid"])
}

func TestEntriesMayComeInAnyOrder(t *testing.T) {
	dir := scratch(t)
	require.NoError(t, archive.Unpack(t.Context(), stream(t,
		tar.Header{Name: "shut/", ModTime: time.Unix(7, 0)}, file("implied/f"), file("shut/f"), link(tar.TypeLink, "l", "shut/f")), dir))
	info, err := os.Stat(dir + "/shut")
	require.NoError(t, err)
	require.Equal(t, fs.ModeDir, info.Mode())
	require.EqualValues(t, 7, info.ModTime().Unix())
	unlock(dir)
	require.Contains(t, describe(t, dir)["/shut/f"], "nnn, 2 names")
}

func TestNothingIsWrittenOutside(t *testing.T) {
	dir := scratch(t)
	outside := dir + "/outside"
	write(t, outside+"/f", "mine")
	before := describe(t, outside)
	for name, c := range map[string]struct {
		entries []tar.Header
		failure string
	}{
		"dots":                 {[]tar.Header{file("a/../../outside/f")}, `"a/../../outside/f": the name is absolute or has a ".."`},
		"absolute":             {[]tar.Header{file(outside + "/f")}, "absolute"},
		"new link":             {[]tar.Header{link(tar.TypeSymlink, "l", outside), file("l/f")}, `"l" is a file or a link`},
		"old link":             {[]tar.Header{file("old/f")}, `"old" is a file or a link`},
		"mode through a link":  {[]tar.Header{{Name: "old/", Mode: 0o777}}, `"old" is a file or a link`},
		"hard link":            {[]tar.Header{link(tar.TypeLink, "h", "../outside/f")}, `link to "../outside/f"`},
		"hard link via a link": {[]tar.Header{link(tar.TypeLink, "h", "old/f")}, `"old" is a file or a link`},
		"file as the top":      {[]tar.Header{file(".")}, "is a directory"},
		"too deep":             {[]tar.Header{file(strings.Repeat("d/", 1100) + "f")}, "directories deep"},
		"over a link":          {[]tar.Header{link(tar.TypeSymlink, "l", outside+"/f"), link(tar.TypeLink, "h", "l"), file("h"), file("l")}, ""},
	} {
		to := dir + "/" + name
		require.NoError(t, os.Mkdir(to, 0o755))
		require.NoError(t, os.Symlink(outside, to+"/old"))
		if err := archive.Unpack(t.Context(), stream(t, c.entries...), to); c.failure == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.failure, name)
		}
		require.Equal(t, before, describe(t, outside), name)
	}
}

func TestACutStreamFailsAndLeavesFilesWhole(t *testing.T) {
	dir := scratch(t)
	whole := stream(t, tar.Header{Name: "old", Mode: 0o644, Size: 700}, file("new")).Bytes()
	for cut := 0; cut < len(whole); cut += 128 {
		write(t, dir+"/old", "before")
		require.ErrorIs(t, archive.Unpack(t.Context(), bytes.NewReader(whole[:cut]), dir), io.ErrUnexpectedEOF, cut)
		content, err := os.ReadFile(dir + "/old")
		require.NoError(t, err)
		require.Contains(t, []string{"before", strings.Repeat("n", 700)}, string(content))
		for name := range describe(t, dir) {
			require.Contains(t, []string{"", "/old", "/new"}, name)
		}
	}
}

func TestAFileDoesNotReplaceADirectory(t *testing.T) {
	dir := scratch(t)
	write(t, dir+"/d/f", "kept")
	require.ErrorIs(t, archive.Unpack(t.Context(), stream(t, file("d")), dir), unix.EISDIR)
	require.Len(t, describe(t, dir), 3)
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestPackNamesWhatItCannotRead(t *testing.T) {
	dir := scratch(t)
	for _, size := range []int64{1, 2 << 20} {
		write(t, dir+"/log", strings.Repeat("x", 1<<20))
		resize := writerFunc(func() { require.NoError(t, os.Truncate(dir+"/log", size)) })
		require.ErrorContains(t, archive.Pack(t.Context(), resize, dir), `"log": it changed size`)
	}

	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, archive.Pack(ctx, writerFunc(cancel), dir), context.Canceled)
	require.ErrorIs(t, archive.Unpack(ctx, stream(t, file("f")), dir), context.Canceled)

	require.NoError(t, os.Chmod(dir+"/log", 0))
	require.EqualError(t, archive.Pack(t.Context(), io.Discard, dir), `pack "log": permission denied`)
}

func copyTree(ctx context.Context, from, to string) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(archive.Pack(ctx, w, from)) }()
	return archive.Unpack(ctx, r, to)
}

func TestContentsTakeConstantMemory(t *testing.T) {
	const size = 32 << 20
	dir := scratch(t)
	write(t, dir+"/from/f", "")
	require.NoError(t, os.Truncate(dir+"/from/f", size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, copyTree(t.Context(), dir+"/from", dir+"/to"))
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/16))
}

func BenchmarkCopy50000Files(b *testing.B) {
	from := b.TempDir()
	for i := range 50_000 {
		dir := fmt.Sprintf("%s/%d", from, i/100)
		require.NoError(b, os.MkdirAll(dir, 0o755))
		require.NoError(b, os.WriteFile(fmt.Sprintf("%s/%d", dir, i), []byte("small"), 0o644))
	}
	for b.Loop() {
		require.NoError(b, copyTree(b.Context(), from, b.TempDir()))
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(stream(f, tar.Header{Name: "d/", Mode: 0o500}, file("d/f"), link(tar.TypeLink, "h", "d/f")).Bytes())
	f.Add(stream(f, link(tar.TypeSymlink, "l", "../outside"), file("l/f")).Bytes())
	f.Add(stream(f, file("../outside/é")).Bytes())
	f.Add(stream(f, link(tar.TypeLink, "é", "../outside/f")).Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := scratch(t)
		write(t, dir+"/outside/f", "mine")
		before := describe(t, dir+"/outside")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // a sparse file can claim any size
		defer cancel()
		_ = archive.Unpack(ctx, bytes.NewReader(data), dir+"/to")
		require.Equal(t, before, describe(t, dir+"/outside"))
		beside, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, beside, 2)
	})
}
