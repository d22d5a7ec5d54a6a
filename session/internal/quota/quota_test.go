package quota

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARefusedTakeChargesNobody(t *testing.T) {
	device := New(10)
	a, b := device.Child(8), device.Child(8)
	require.True(t, a.Take(8))
	require.False(t, a.Take(1), "past its own limit")
	require.False(t, b.Take(3), "past the parent's")
	require.False(t, a.Take(math.MaxUint64), "a sum that wraps")
	require.Equal(t, []uint64{8, 8, 0}, []uint64{device.Used(), a.Used(), b.Used()})
	require.True(t, b.Take(2))
}

func TestAChildFreesOnlyItsOwnShare(t *testing.T) {
	device := New(10)
	a, b := device.Child(8), device.Child(8)
	require.True(t, a.Take(3) && b.Take(4))
	a.Give(100)
	require.EqualValues(t, 4, device.Used())

	require.True(t, a.Take(2))
	b.Close()
	b.Give(4)
	require.False(t, b.Take(1))
	require.EqualValues(t, 2, device.Used())
}
