//go:build unix

package drivers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/userconfig"
)

func TestAMacThatHasApplesContainerPrefersIt(t *testing.T) {
	name := func(config userconfig.Config, goos string) string {
		name, _ := preferred(config, goos)
		return name
	}
	programs := t.TempDir()
	t.Setenv("PATH", programs)
	require.Empty(t, name(userconfig.Config{}, "darwin"))

	require.NoError(t, os.WriteFile(filepath.Join(programs, "container"), nil, 0o755))
	require.Equal(t, "apple", name(userconfig.Config{}, "darwin"))
	require.Empty(t, name(userconfig.Config{}, "linux"))
	require.Equal(t, "container", name(userconfig.Config{PrefersContainers: true}, "darwin"))
	require.Equal(t, "apple", name(userconfig.Config{Driver: "apple", PrefersContainers: true}, "linux"))
}
