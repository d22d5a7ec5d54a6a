package budget

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/quota"
)

type poolLender struct{ *quota.Pool }

func (l poolLender) Lease(_ linkpb.Resource, need, slack uint64) uint64 {
	switch {
	case l.Take(need + slack):
		return need + slack
	case l.Take(need):
		return need
	default:
		return 0
	}
}

func (l poolLender) Return(_ linkpb.Resource, amount uint64) { l.Give(amount) }

func newBudget(device *quota.Pool, limit, slack uint64) *Budget {
	return New(linkpb.Resource_RESOURCE_SPOOL_BYTES, &linkpb.Allowance{Limit: limit, Slack: slack}, poolLender{device})
}

func TestBothLimitsAreExact(t *testing.T) {
	device := quota.New(15)
	a, b := newBudget(device, 10, 2), newBudget(device, 10, 2)
	require.True(t, a.Take(10))
	require.False(t, a.Take(1), "its spare is past its own limit")
	require.True(t, b.Take(1))
	require.False(t, b.Take(4), "the Device has the rest out on lease")
	require.EqualValues(t, 2, a.ReturnSpare())
	require.True(t, b.Take(4), "the refusal cost it none of its spare")
	require.EqualValues(t, 15, device.Used())
}

func TestNothingIsLostUnderContention(t *testing.T) {
	device := quota.New(40)
	b := newBudget(device, 50, 3)
	var users sync.WaitGroup
	for seed := range uint64(8) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 2000 {
				if n := random.Uint64N(30); b.Take(n) {
					assert.GreaterOrEqual(t, device.Used(), n)
					b.Give(n)
				}
			}
		})
	}
	users.Wait()
	require.Zero(t, b.Used())
	require.Equal(t, device.Used(), b.ReturnSpare())
	require.Zero(t, device.Used())
}
