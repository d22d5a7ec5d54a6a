package stagefile

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestASweepRemovesOnlyWhatIsAbandoned(t *testing.T) {
	path := t.TempDir()
	dir, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(dir)
	live, release := Reserve(dir)
	defer release()
	abandoned, abandon := Reserve(dir)
	abandon()
	foreign, users := newID().name(), ".eip-stage-mine"
	for _, name := range []string{live, abandoned, foreign, users} {
		require.NoError(t, os.WriteFile(filepath.Join(path, name), nil, 0))
	}
	left := func() (names []string) {
		entries, err := os.ReadDir(path)
		require.NoError(t, err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}

	new(Sweeper).Sweep(dir)
	require.ElementsMatch(t, []string{live, foreign, users}, left())
	sweep(dir, time.Now().Add(foreignLockPatience+time.Minute))
	require.ElementsMatch(t, []string{live, users}, left())
}

func TestAStageNameHasOneSpelling(t *testing.T) {
	require.True(t, IsName(".eip-stage-0123456789abcdef0123456789abcdef"))
	for _, digits := range []string{"", "0123456789abcdef0123456789abcde", "0123456789ABCDEF0123456789abcdef"} {
		require.False(t, IsName(".eip-stage-"+digits), digits)
	}
}
