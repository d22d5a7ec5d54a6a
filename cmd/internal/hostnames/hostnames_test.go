package hostnames

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The answers follow the file system of the temporary directory. test/wine has two that ignore case.
func TestOnlyWhatTheFolderCannotTakeIsRefused(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Mkdir(folder+"/closed", 0o755))
	for _, name := range []string{"kept", "leaves", "closed/old"} {
		require.NoError(t, os.WriteFile(folder+"/"+name, nil, 0o600))
	}
	require.NoError(t, os.Chmod(folder+"/closed", 0o555))
	t.Cleanup(func() { _ = os.Chmod(folder+"/closed", 0o755) })
	before, err := os.Stat(folder + "/closed")
	require.NoError(t, err)

	var want []string
	if _, err := os.Stat(folder + "/KEPT"); err == nil {
		want = []string{"KEPT", "closed/A", "closed/OLD", "closed/a", "new/D", "new/d"}
	}
	if CheckPath("a:b") != nil {
		want = append(want, "new/x:y")
	}
	names := []string{"KEPT", "LEAVES", "closed/A", "closed/a", "closed/OLD", "closed/plain", "new/D/1", "new/d/2", "new/x:y"}
	refusals, err := Check(folder, names, func(name string) bool { return name == "leaves" })
	require.NoError(t, err)
	require.Equal(t, want, slices.Sorted(maps.Keys(refusals)))
	require.Equal(t, want != nil, refusals.Of("new/d/2") != nil)

	left, err := fs.Glob(os.DirFS(folder), "*/*")
	require.NoError(t, err)
	require.Equal(t, []string{"closed/old"}, left)
	after, err := os.Stat(folder + "/closed")
	require.NoError(t, err)
	require.Equal(t, before.Mode(), after.Mode())
}
