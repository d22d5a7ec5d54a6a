package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCommandsGetABurstOfStepsAndThenATrickle(t *testing.T) {
	var ration stepRation
	takeAll := func(now time.Time) (taken int) {
		for ; ration.hasOne(now); taken++ {
			ration.takeOne(now)
		}
		return taken
	}
	start := time.Now()
	require.Equal(t, maxStepBurst, takeAll(start))
	require.Equal(t, 3, takeAll(start.Add(3*stepInterval)))
	require.Equal(t, maxStepBurst, takeAll(start.Add(24*time.Hour)))
}

func TestATurnHostIsNamedAsInAPolicy(t *testing.T) {
	for pattern, want := range map[string]bool{"api.model.test": true, "API.model.test.:8443": true, "*.model.test": true, "model.test": false, "*.api.model.test": false} {
		require.Equal(t, want, namesHost(pattern, "api.model.test"), pattern)
	}
}
