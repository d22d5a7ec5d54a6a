package route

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
