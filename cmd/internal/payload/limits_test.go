package payload

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPayloadEndsAtItsLimits(t *testing.T) {
	base := t.TempDir()
	survey := func() error {
		_, err := Survey(t.Context(), base, []string{"."}, Options{})
		return err
	}
	require.NoError(t, os.WriteFile(base+"/0", nil, 0o600))
	require.NoError(t, os.Truncate(base+"/0", maxBytes))
	require.NoError(t, survey())
	require.NoError(t, os.WriteFile(base+"/1", []byte("x"), 0o600))
	require.ErrorContains(t, survey(), "more than 1 GiB")

	require.NoError(t, os.Truncate(base+"/0", 0))
	for i := 2; i < maxEntries; i++ {
		require.NoError(t, os.Link(base+"/0", fmt.Sprint(base, "/", i)))
	}
	require.NoError(t, survey())
	require.NoError(t, os.Mkdir(base+"/last", 0o700))
	require.ErrorContains(t, survey(), "more than 10,000 entries")
}
