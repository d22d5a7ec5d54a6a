package machine

import (
	"encoding/csv"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzMount(f *testing.F) {
	f.Add(`type=bind,source=.,"destination=/a,""b""",readonly`)
	f.Add(`SRC=./, dst=/a/../b/,ro=0`)
	directory := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		mount, err := parseMount(text, directory)
		if err != nil {
			return
		}
		for _, path := range []string{mount.GetSource(), mount.GetDestination()} {
			require.Equal(t, filepath.Join("/", path), path)
		}
		require.NotEqual(t, "/", mount.GetDestination())

		// Nothing may be dropped in silence, readonly least of all.
		if locked, err := parseMount(text+",readonly", directory); err == nil {
			require.True(t, locked.GetReadOnly())
		}
		var spelled strings.Builder
		require.NoError(t, csv.NewWriter(&spelled).WriteAll([][]string{{
			"source=" + mount.GetSource(), "destination=" + mount.GetDestination(), "readonly=" + strconv.FormatBool(mount.GetReadOnly()),
		}}))
		again, err := parseMount(spelled.String(), "/")
		require.NoError(t, err)
		require.Equal(t, mount.String(), again.String())
	})
}
