package devcontainer

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAProjectIsSoughtOnlyInItsRepository(t *testing.T) {
	top := t.TempDir()
	add := func(name string) string {
		path := filepath.Join(top, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, nil, 0o644))
		return path
	}
	below := filepath.Dir(add("a/b/file"))
	finds := func(config string) {
		t.Helper()
		found, _ := findProject(below, "")
		require.Equal(t, config, found.config)
	}
	named := add(".devcontainer/one/devcontainer.json")
	finds("")
	add(".git")
	finds(named)

	add(".devcontainer/two/devcontainer.json")
	_, err := findProject(below, "")
	require.ErrorContains(t, err, "several")
	finds(add(".devcontainer.json"))
	finds(add(".devcontainer/devcontainer.json"))

	require.NoError(t, os.Chmod(top, 0o777))
	finds("")
}
