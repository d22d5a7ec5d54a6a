package reaper

import (
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A process can have only one Reaper.
var theReaper = sync.OnceValues(Start)

func spawn(t *testing.T, script string) (int, <-chan unix.WaitStatus) {
	t.Helper()
	changes := make(chan unix.WaitStatus, 2)
	r, _ := theReaper()
	pid, err := r.Spawn("/bin/sh", []string{"sh", "-c", script}, new(syscall.ProcAttr), func(_ int, s unix.WaitStatus) { changes <- s })
	if !assert.NoError(t, err) {
		close(changes)
	}
	return pid, changes
}

func TestEachExitReachesItsOwnSpawnAmongOrphans(t *testing.T) {
	r, err := theReaper()
	require.NoError(t, err)
	var spawners sync.WaitGroup
	for code := range 64 {
		spawners.Go(func() {
			pid, changes := spawn(t, ": & exit "+strconv.Itoa(code))
			assert.Equal(t, code, (<-changes).ExitStatus())
			assert.False(t, r.Spawned(pid))
		})
	}
	spawners.Wait()
	require.Eventually(t, r.Childless, time.Minute, time.Millisecond, "orphans are reaped too")
}

func TestAStoppedChildIsStillWatched(t *testing.T) {
	r, err := theReaper()
	require.NoError(t, err)
	pid, changes := spawn(t, "kill -STOP $$; exit 3")
	require.True(t, (<-changes).Stopped())
	require.True(t, r.Spawned(pid))
	require.False(t, r.Childless())
	require.NoError(t, unix.Kill(pid, unix.SIGCONT))
	require.Equal(t, 3, (<-changes).ExitStatus())
}
