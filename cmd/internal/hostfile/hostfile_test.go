package hostfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALockHoldsUntilCloseAndBarsNoWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "lock")
	first, err := OpenLock(path)
	require.NoError(t, err)
	second, err := OpenLock(path)
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, TryLock(first))
	require.ErrorIs(t, TryLock(second), ErrLocked)
	_, err = second.WriteString("text")
	require.NoError(t, err)
	require.NoError(t, first.Close())
	require.NoError(t, Lock(second))
}

func TestAFileIsRenamedAndRemovedWhileOpen(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "file")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	draft, err := CreateTemp(directory, "draft-")
	require.NoError(t, err)
	_, err = draft.WriteString("new")
	require.NoError(t, err)
	require.NoError(t, Rename(draft.Name(), path))
	content, err := ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "new", string(content))
	require.NoError(t, os.Remove(path))
	require.NoError(t, draft.Close())
	require.NoFileExists(t, path)
}

func TestANewDirectoryIsTheUsersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder")
	require.NoError(t, MkdirAll(path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, CheckWriters("it", path, info))
	owner, err := OwnerOf(path)
	require.NoError(t, err)
	require.True(t, owner.IsTrusted())
}
