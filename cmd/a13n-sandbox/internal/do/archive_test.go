package do

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestAnArchiveIsReplacedWholeOrNotAtAll(t *testing.T) {
	directory := t.TempDir()
	archive, link := filepath.Join(directory, "s.tar"), filepath.Join(directory, "link")
	require.NoError(t, os.WriteFile(archive, []byte("old"), 0o600))
	require.NoError(t, os.Chmod(archive, 0o640))
	require.NoError(t, os.Symlink("s.tar", link))
	requireOnly := func(want string) {
		t.Helper()
		content, err := os.ReadFile(archive)
		require.NoError(t, err)
		require.Equal(t, want, string(content))
		entries, err := os.ReadDir(directory)
		require.NoError(t, err)
		require.Len(t, entries, 2)
	}

	to, err := openDestination(link)
	require.NoError(t, err)
	defer to.close()
	nextRun := func() {
		t.Helper()
		next, err := openDestination(link)
		require.NoError(t, err)
		next.close()
	}

	require.ErrorIs(t, to.replace(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))), io.ErrUnexpectedEOF)
	requireOnly("old")

	killed, err := to.claimPartial()
	require.NoError(t, err)
	nextRun()
	require.FileExists(t, killed.Name(), "its run is still alive")
	require.NoError(t, killed.Close())
	nextRun()
	requireOnly("old")

	require.NoError(t, to.replace(strings.NewReader("new")))
	requireOnly("new")
	info, err := os.Stat(archive)
	require.NoError(t, err)
	require.EqualValues(t, 0o640, info.Mode())
}

func TestASweepEmptiesNothingThatWasOnlyGivenAClaimsName(t *testing.T) {
	parent := t.TempDir()
	for _, prefix := range []string{partialPrefix, scratchPrefix} {
		require.NoError(t, os.MkdirAll(filepath.Join(parent, prefix+"1", "kept"), 0o700))
	}
	require.NoError(t, os.MkdirAll(filepath.Join(parent, scratchPrefix+"2", payloadName, "copied"), 0o700))
	sweep(parent, partialPrefix)
	sweep(parent, scratchPrefix, payloadName, runtimeName)
	require.DirExists(t, filepath.Join(parent, partialPrefix+"1", "kept"))
	require.DirExists(t, filepath.Join(parent, scratchPrefix+"1", "kept"))
	require.NoDirExists(t, filepath.Join(parent, scratchPrefix+"2"))
}
