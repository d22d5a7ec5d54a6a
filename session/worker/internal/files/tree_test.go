package files

import (
	"context"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func (f *fixture) move(source, destination string, replace bool) error {
	_, err := f.Move(f.t.Context(), &eipv1.FileMoveParams{Source: f.path(source), Destination: f.path(destination), Replace: replace})
	return err
}

func (f *fixture) removeAll(ctx context.Context, name string, limit uint64) (uint64, error) {
	result, err := f.Remove(ctx, &eipv1.FileRemoveParams{Path: f.path(name), ExpectedKind: eipv1.FileKind_DIRECTORY, Recursive: true, MaxEntries: &limit})
	return result.GetRemovedEntries(), err
}

func TestMkdir(t *testing.T) {
	f := newFixture(t)
	f.dropRoot()
	mkdir := func(name string, parents, existOK bool) (uint64, error) {
		result, err := f.Mkdir(t.Context(), &eipv1.FileMkdirParams{Path: f.path(name), Parents: parents, ExistOk: existOK})
		return result.GetCreatedDirectories(), err
	}
	_, err := mkdir("p/q", false, true)
	requireFails(t, err, eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
	created, err := mkdir("p/q", true, false)
	require.NoError(t, err)
	require.EqualValues(t, 2, created)
	require.NoError(t, f.write("p/q/r.txt", create, ""))
	for _, name := range []string{"p", "p/q", "p/q/r.txt"} {
		require.EqualValues(t, os.Geteuid(), f.stat(name).Uid)
	}
	require.Equal(t, os.FileMode(0o755), f.perm("p"))

	_, err = mkdir("p/q", true, false)
	requireFails(t, err, eipv1.ErrorType_CONFLICT, "exists")
	f.link("link", "p")
	created, err = mkdir("link", false, true)
	require.NoError(t, err)
	require.Zero(t, created)
	_, err = mkdir("p/q/r.txt", true, true)
	requireFails(t, err, eipv1.ErrorType_CONFLICT, "not a directory")
	_, err = mkdir("p/q/r.txt/s/t", true, true)
	requireFails(t, err, eipv1.ErrorType_DENIED, "not a directory")
}

func TestMove(t *testing.T) {
	f := newFixture(t)
	f.put("a", "a", 0o644)
	f.put("b", "b", 0o644)
	f.put("dir/sub/c", "c", 0o644)
	require.NoError(t, os.Link(f.path("a"), f.path("twin")))
	requireFails(t, f.move("missing", "b", false), eipv1.ErrorType_CONFLICT, "exists")
	requireFails(t, f.move("missing", "b", true), eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
	requireFails(t, f.move("a", "dir", true), eipv1.ErrorType_DENIED, "is a directory")
	requireFails(t, f.move("dir", "a", true), eipv1.ErrorType_DENIED, "not a directory")
	requireFails(t, f.move("dir", "dir/sub/dir", true), eipv1.ErrorType_INVALID_PARAMS, "inside")
	requireFails(t, f.move("dir/sub", "dir", true), eipv1.ErrorType_INVALID_PARAMS, "inside")
	requireFails(t, f.move("a", "twin", true), eipv1.ErrorType_CONFLICT, "hard links")
	require.NoError(t, f.move("dir", "dir", true))
	require.Equal(t, "c", f.text("dir/sub/c"))

	require.NoError(t, f.move("a", "b", true))
	require.Equal(t, "a", f.text("b"))
	require.NoFileExists(t, f.path("a"))

	result, err := f.Move(t.Context(), &eipv1.FileMoveParams{Source: f.link("link", "dir"), Destination: f.path("dir/link")})
	require.NoError(t, err)
	require.Equal(t, eipv1.FileKind_SYMLINK, result.GetDestination().GetKind())
}

func TestMoveReplacesAFullDirectory(t *testing.T) {
	f := newFixture(t)
	f.put("new/kept", "new", 0o644)
	f.put("old/sub/dropped", "old", 0o644)
	require.NoError(t, f.move("new", "old", true))
	require.Equal(t, "new", f.text("old/kept"))
	require.NoDirExists(t, f.path("old/sub"))
	require.NoDirExists(t, f.path("new"))
}

func TestMountsStopMoveAndRemove(t *testing.T) {
	f := newFixture(t)
	f.put("tree/volume/hidden", "", 0o644)
	f.put("other/f", "", 0o644)
	f.mount("tmpfs", "tree/volume", "tmpfs", 0, "")
	f.put("tree/volume/data", "data", 0o644)
	requireFails(t, f.move("other/f", "tree/volume/f", false), eipv1.ErrorType_UNSUPPORTED, "across file systems")
	requireFails(t, f.move("other", "tree", true), eipv1.ErrorType_DENIED, "mount point")
	_, err := f.removeAll(t.Context(), "tree", math.MaxUint64)
	requireFails(t, err, eipv1.ErrorType_DENIED, "mount point")
	require.Equal(t, "data", f.text("tree/volume/data"))
}

func TestRemoveOneEntry(t *testing.T) {
	f := newFixture(t)
	remove := func(path string, kind eipv1.FileKind_Enum) error {
		_, err := f.Remove(t.Context(), &eipv1.FileRemoveParams{Path: path, ExpectedKind: kind})
		return err
	}
	file, link := f.put("dir/f", "", 0o644), f.link("link", "dir")
	requireFails(t, remove("/", eipv1.FileKind_DIRECTORY), eipv1.ErrorType_DENIED, "root directory")
	requireFails(t, remove(link, eipv1.FileKind_DIRECTORY), eipv1.ErrorType_CONFLICT, "a symbolic link, not a directory")
	requireFails(t, remove(f.path("dir"), eipv1.FileKind_DIRECTORY), eipv1.ErrorType_PROVIDER_UNAVAILABLE, "set recursive")
	require.NoError(t, remove(link, eipv1.FileKind_SYMLINK))
	require.NoError(t, remove(file, eipv1.FileKind_FILE))
	require.NoError(t, remove(f.path("dir"), eipv1.FileKind_DIRECTORY))
	require.NoDirExists(t, f.path("dir"))
}

func TestRemoveCountsFirstAndFollowsNoLink(t *testing.T) {
	const names = 10_500
	f := newFixture(t)
	outside := f.put("outside/kept", "kept", 0o644)
	f.put("tree/sub/\xff", "", 0o644)
	f.link("tree/link", "../outside")
	for i := range names {
		require.NoError(t, os.Link(outside, f.path("tree/"+strconv.Itoa(i))))
	}
	_, err := f.removeAll(t.Context(), "tree", 0)
	requireFails(t, err, eipv1.ErrorType_DENIED, "max_entries")
	_, err = f.removeAll(t.Context(), "tree", names+3)
	requireFails(t, err, eipv1.ErrorType_QUOTA_EXCEEDED, "max_entries")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.removeAll(cancelled, "tree", names+4)
	require.ErrorIs(t, err, context.Canceled)

	removed, err := f.removeAll(t.Context(), "tree", names+4)
	require.NoError(t, err)
	require.EqualValues(t, names+4, removed)
	require.NoDirExists(t, f.path("tree"))
	require.Equal(t, "kept", f.text("outside/kept"))
}

func TestRemoveLeavesTooDeepATreeAlone(t *testing.T) {
	f := newFixture(t)
	bottom := f.put(strings.Repeat("d/", maxTreeDepth+1)+"f", "", 0o644)
	_, err := f.removeAll(t.Context(), "d", math.MaxUint64)
	requireFails(t, err, eipv1.ErrorType_QUOTA_EXCEEDED, "levels deep")
	require.FileExists(t, bottom)
	removed, err := f.removeAll(t.Context(), "d/d", math.MaxUint64)
	require.NoError(t, err)
	require.EqualValues(t, maxTreeDepth+1, removed)
}

func TestRemoveGoesOnPastWhatItMayNotDelete(t *testing.T) {
	f := newFixture(t)
	f.dropRoot()
	for _, name := range []string{"tree/a", "tree/locked/kept", "tree/z"} {
		f.put(name, "", 0o644)
	}
	require.NoError(t, os.Mkdir(f.path("tree/empty"), 0))
	require.NoError(t, os.Chmod(f.path("tree/locked"), 0))
	_, err := f.removeAll(t.Context(), "tree", math.MaxUint64)
	require.NoError(t, os.Chmod(f.path("tree/locked"), 0o700))

	requireFails(t, err, eipv1.ErrorType_DENIED, `tree/locked": permission denied`)
	require.EqualValues(t, 3, wire.AsError(err).GetData().GetEmittedItems())
	require.Equal(t, eipv1.RetryHint_RECONCILE_FIRST, wire.AsError(err).GetData().GetRetryHint())
	require.FileExists(t, f.path("tree/locked/kept"))
}

func TestMoveDestroysNothingThatItsSourceDependsOn(t *testing.T) {
	f := newFixture(t)
	file := f.put("dir/file", "kept", 0o644)
	move := func(source, destination string) error {
		_, err := f.Move(t.Context(), &eipv1.FileMoveParams{Source: source, Destination: destination, Replace: true})
		return err
	}
	requireFails(t, move(f.link("link", "dir/file"), file), eipv1.ErrorType_CONFLICT, "is a link to")
	requireFails(t, move(file, f.path("dir")), eipv1.ErrorType_DENIED, "is a directory")
	require.Equal(t, "kept", f.text("dir/file"))

	require.NoError(t, move(f.link("next", "dir/file"), f.path("link")), "one link may replace another to the same file")
	require.NoError(t, move(file, f.path("link")), "and a file its link")
	require.Equal(t, "kept", f.text("link"))
}
