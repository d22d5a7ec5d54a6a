package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachBuiltInProfileHasACleanRoomAndCanBeProbed(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	for _, name := range Names() {
		p, err := Load(name)
		require.NoError(t, err)
		require.NoError(t, p.Clean.check(), name)
		require.NoError(t, p.CheckProbe(Setup{Model: "any"}), name)
		require.NotEmpty(t, p.Clean.NotSuppressed, name)
	}
}
