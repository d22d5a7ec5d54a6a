package claim

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASweepEmptiesNothingThatWasOnlyGivenAClaimsName(t *testing.T) {
	parent := t.TempDir()
	for _, path := range []string{"run-1/kept", "run-2/payload/copied"} {
		require.NoError(t, os.MkdirAll(filepath.Join(parent, path), 0o700))
	}
	Sweep(parent, "run-", "payload")
	require.DirExists(t, filepath.Join(parent, "run-1", "kept"))
	require.NoDirExists(t, filepath.Join(parent, "run-2"))
}
