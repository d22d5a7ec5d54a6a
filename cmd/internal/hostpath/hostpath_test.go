package hostpath

import (
	"os"
	"testing"

	"a13n-sandbox/proto/subpath"

	"github.com/stretchr/testify/require"
)

func TestRootKeepsNothingInAnotherAccountsHome(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("XDG_DATA_HOME", "")
	for _, find := range []func() (string, error){State, Data} {
		for _, owner := range []int{0, 4100} {
			require.NoError(t, os.Chown(home, owner, owner))
			directory, err := find()
			require.NoError(t, err)
			require.Equal(t, owner == 0, subpath.Within(home, directory), directory)
		}
	}
}
