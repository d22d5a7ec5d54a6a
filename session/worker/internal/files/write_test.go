package files

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	create    = eipv1.WriteMode_CREATE
	replace   = eipv1.WriteMode_REPLACE
	upsert    = eipv1.WriteMode_UPSERT
	appending = eipv1.WriteMode_APPEND
)

func (f *fixture) patch(name, diff string) error {
	_, err := f.PatchText(f.t.Context(), &eipv1.FilePatchTextParams{Path: f.path(name), Patch: diff})
	return err
}

func (f *fixture) copy(source, destination string, replace bool) (*eipv1.FileCopyResult, error) {
	return f.Copy(f.t.Context(), &eipv1.FileCopyParams{Source: f.path(source), Destination: f.path(destination), Replace: replace})
}

func TestWriteModes(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		requireFails(t, f.write("f", replace, "x"), eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
		requireFails(t, f.write("f", appending, "x"), eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
		requireFails(t, f.write("missing/f", upsert, "x"), eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no such file")
		require.NoError(t, f.write("f", create, "one"))
		requireFails(t, f.write("f", create, "x"), eipv1.ErrorType_CONFLICT, "exists")
		require.Equal(t, "one", f.text("f"))
		require.NoError(t, f.write("f", replace, "two"))
		require.Equal(t, "two", f.text("f"))
		require.NoError(t, f.write("f", upsert, "3\r\n"))

		result, err := f.WriteText(t.Context(), &eipv1.FileWriteTextParams{Path: f.path("f"), Mode: appending, Text: "é"})
		require.NoError(t, err)
		require.EqualValues(t, 2, result.GetBytesWritten())
		require.EqualValues(t, 5, result.GetInfo().GetSizeBytes())

		f.link("link", "f")
		for _, mode := range []eipv1.WriteMode_Enum{create, replace, upsert, appending} {
			requireFails(t, f.write("link", mode, "x"), eipv1.ErrorType_DENIED, "a symbolic link")
			requireFails(t, f.write(".", mode, "x"), eipv1.ErrorType_DENIED, "a directory")
		}
		require.Equal(t, "3\r\né", f.text("f"))
		require.NoError(t, f.write(strings.Repeat("n", 255), upsert, ""))
	})
}

func TestRefusedContentChangesNothing(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.options.FileBytes = 4
		f.put("f", "old\n", 0o644)
		f.put("latin1", "\xe9", 0o644)
		f.put("big", "12345", 0o644)
		requireFails(t, f.write("f", replace, "a\x00"), eipv1.ErrorType_UNSUPPORTED, "NUL")
		requireFails(t, f.write("latin1", appending, "a"), eipv1.ErrorType_UNSUPPORTED, "not text")
		requireFails(t, f.patch("latin1", "@@ -0,0 +1 @@\n+a\n"), eipv1.ErrorType_UNSUPPORTED, "not text")
		requireFails(t, f.write("f", appending, "a"), eipv1.ErrorType_QUOTA_EXCEEDED, "max_file_bytes")
		requireFails(t, f.patch("big", "@@ -1 +0,0 @@\n-12345\n"), eipv1.ErrorType_QUOTA_EXCEEDED, "5 bytes")
		requireFails(t, f.patch("f", "@@ -1 +1 @@\n-old\n+new\n@@ -2 +2 @@\n-x\n+y\n"), eipv1.ErrorType_CONFLICT, "hunk 2")
		_, err := f.copy("big", "f", true)
		requireFails(t, err, eipv1.ErrorType_QUOTA_EXCEEDED, "max_file_bytes")
		require.Equal(t, "old\n", f.text("f"))
	})
}

func TestFullDiskChangesNothing(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.mount("tmpfs", ".", "tmpfs", 0, "size=64k")
		f.put("f", "old", 0o644)
		requireFails(t, f.write("f", replace, strings.Repeat("x", 1<<20)), eipv1.ErrorType_PROVIDER_UNAVAILABLE, "no space left")
		require.Equal(t, "old", f.text("f"))
		require.NoError(t, f.write("f", replace, "new"))
	})
}

func TestMountedFileIsRefused(t *testing.T) {
	f := newFixture(t)
	f.put("f", "", 0o644)
	f.mount(f.put("outside", "old", 0o644), "f", "", unix.MS_BIND, "")
	requireFails(t, f.write("f", upsert, "new"), eipv1.ErrorType_UNSUPPORTED, "mount point")
	require.Equal(t, "old", f.text("f"))
}

func TestPatchEditsThroughALinkAndKeepsEndings(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.put("c.ini", "k=1\r\nm=2\r\nz=3", 0o640)
		link := f.link("link", "c.ini")
		result, err := f.PatchText(t.Context(), &eipv1.FilePatchTextParams{Path: link, Patch: "@@ -1,3 +1,3 @@\n k=1\n-m=2\n+m=9\n z=3\n"})
		require.NoError(t, err)
		require.EqualValues(t, 1, result.GetHunksApplied())
		require.Equal(t, link, result.GetInfo().GetPath())
		require.Equal(t, "k=1\r\nm=9\r\nz=3", f.text("c.ini"))
		require.Equal(t, os.FileMode(0o640), f.perm("c.ini"))
	})
}

func TestCopy(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		content := strings.Repeat("\x00\xff.", copyChunkBytes/2)
		f.put("source", content, 0o770)
		f.put("old", "old", 0o600)
		result, err := f.copy("source", "new", false)
		require.NoError(t, err)
		require.EqualValues(t, len(content), result.GetBytesCopied())
		require.Zero(t, strings.Compare(content, f.text("new")))
		require.Equal(t, os.FileMode(0o750), f.perm("new"))

		_, err = f.copy("source", "old", false)
		requireFails(t, err, eipv1.ErrorType_CONFLICT, "exists")
		_, err = f.copy(".", "old", true)
		requireFails(t, err, eipv1.ErrorType_DENIED, "a directory")
		_, err = f.copy("source", "old", true)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o700), f.perm("old"))

		f.link("sizeless", "/proc/version")
		_, err = f.copy("sizeless", "version", false)
		require.NoError(t, err)
		require.Contains(t, f.text("version"), "Linux")
	})
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	f := newFixture(t)
	f.put("f", "top\n", 0o644)
	f.link("alias", ".")
	want := []string{"top"}
	var group sync.WaitGroup
	for i := range 16 {
		patched, appended, uploaded := fmt.Sprint("p", i), fmt.Sprint("a", i), fmt.Sprint("u", i)
		want = append(want, patched, appended, uploaded)
		stage := f.upload("f", appending, uploaded+"\n")
		group.Go(func() { assert.NoError(t, f.patch("f", "@@ -1 +1,2 @@\n top\n+"+patched+"\n")) })
		group.Go(func() { assert.NoError(t, f.write("alias/f", appending, appended+"\n")) })
		group.Go(func() {
			_, err := stage.Commit(t.Context())
			assert.NoError(t, err)
		})
	}
	group.Wait()
	require.ElementsMatch(t, want, strings.Fields(f.text("f")))
	require.Empty(t, f.locks.held)
	require.Empty(t, f.openFiles())
}

func TestFreshScriptIsNeverBusy(t *testing.T) {
	f := newFixture(t)
	// In memory, no wait for a disk hides the race.
	if dir, err := os.MkdirTemp("/dev/shm", "files"); err == nil {
		t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
		var mount unix.Statfs_t
		if unix.Statfs(dir, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0 {
			f.dir = dir
		}
	}
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for round := range 200 {
				path := f.path(fmt.Sprint(worker, "-", round))
				_, err := f.WriteText(t.Context(), &eipv1.FileWriteTextParams{Path: path, Mode: create, Text: "#!/bin/sh\n", Executable: new(true)})
				if err == nil {
					err = exec.CommandContext(t.Context(), path).Run()
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
}
