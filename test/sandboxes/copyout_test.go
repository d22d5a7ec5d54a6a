//go:build linux

package sandboxes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAForkKnowsWhatWasCopiedIn(t *testing.T) {
	u := newUser(t)
	u.write("mine", "one")
	u.write("theirs", "one")
	name, twin := u.create("--copy=."), u.name("twin-")
	u.run("fork", name, twin)
	u.run("delete", "--yes", name)
	u.write("mine", "edited here")
	u.sh(twin, "echo edited inside | tee mine theirs")
	u.refused("changes that were made here: mine\n", "cp", twin+":/workspace/.", ".")
	u.run("cp", twin+":theirs", ".")
	require.Equal(t, []string{"edited here", "edited inside\n"}, []string{u.read("mine"), u.read("theirs")})

	u.run("delete", "--yes", twin)
	records, err := os.ReadDir(filepath.Join(u.home, ".local/state/a13n-sandbox/copies/named"))
	require.NoError(t, err)
	require.Empty(t, records)
}
