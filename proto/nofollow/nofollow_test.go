package nofollow

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWindowsNames(t *testing.T) {
	for _, name := range []string{"a:b", `a\b`, "a?", "a*", "<", `"`, "|", "a\n", "\xff", "a.", "a ", "NUL", "nul.tar.gz", "con .txt", "CoM1", "lpt²", "CONOUT$"} {
		require.Error(t, CheckWindowsName(name), name)
	}
	for _, name := range []string{"a", ".git", " a", "a b.c", "null", "com", "com10", "xnul", "é✓", "a~1"} {
		require.NoError(t, CheckWindowsName(name), name)
	}
}

func TestALinkIsReadAndNeverFollowed(t *testing.T) {
	dir, err := OpenDir(t.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, dir.Mkdir("folder", 0o755))
	file, err := dir.Open("file", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	for _, target := range []string{"folder", "file", "missing/file", `\\host\share`, "/"} {
		require.NoError(t, dir.Symlink(target, "draft"))
		require.ErrorIs(t, dir.Symlink(target, "draft"), fs.ErrExist)
		require.NoError(t, dir.Rename("draft", "link"))
		stat, err := dir.Lstat("link")
		require.NoError(t, err)
		require.True(t, stat.IsLink(), target)
		read, err := dir.Readlink("link")
		require.NoError(t, err)
		require.Equal(t, target, read)
		_, err = dir.Enter("link")
		require.Error(t, err)
		_, err = dir.Open("link", os.O_RDONLY, 0)
		require.Error(t, err)
	}
	require.NoError(t, dir.Rename("link", "file"), "a read-only file is replaced")
	require.Error(t, dir.Remove("folder"))
	require.NoError(t, dir.RemoveDir("folder"))
}
