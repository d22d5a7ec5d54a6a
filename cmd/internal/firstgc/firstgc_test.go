package firstgc

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func percent() uint64 {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestLaterCollectionsComeAsUsual(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(150))
	runtime.GC() // so that none is near
	Delay()
	require.EqualValues(t, 200, percent())
	runtime.GC()
	require.Eventually(t, func() bool { return percent() == 150 }, 2*time.Minute, time.Millisecond)
}
