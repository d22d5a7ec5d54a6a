package trim

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatABurstLeftGoesBackOnceItIsReleased(t *testing.T) {
	const burstBytes = 64 << 20
	trimmer := Start(time.Millisecond)
	defer trimmer.Stop()
	awaitTrim := func(keeps func(uint64) bool) {
		require.Eventually(t, func() bool {
			trimmer.mu.Lock()
			defer trimmer.mu.Unlock()
			return keeps(trimmer.kept)
		}, time.Minute, time.Millisecond)
	}
	burst := make([]byte, burstBytes)
	runtime.GC()
	awaitTrim(func(kept uint64) bool { return kept >= burstBytes })
	runtime.KeepAlive(burst)

	trimmer.Released()
	awaitTrim(func(kept uint64) bool { return kept < burstBytes/2 })
}
