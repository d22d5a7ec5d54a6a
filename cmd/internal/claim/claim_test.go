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

func TestASweepTakesOnlyWhatNobodyHolds(t *testing.T) {
	for _, create := range []func(parent, prefix string) (Claim, error){File, Directory} {
		parent := t.TempDir()
		held, err := create(parent, "work-")
		require.NoError(t, err)
		left, err := create(parent, "work-")
		require.NoError(t, err)
		require.NoError(t, left.Close())

		Sweep(parent, "work-")
		_, err = os.Lstat(left.Name())
		require.ErrorIs(t, err, os.ErrNotExist)
		_, err = os.Lstat(held.Name())
		require.NoError(t, err)
		require.NoError(t, held.Remove())
		_, err = os.Lstat(held.Name())
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}
