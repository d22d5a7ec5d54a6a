package fleet

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestARangeWithoutOthersHasJustWhatIsLeft(t *testing.T) {
	address := func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, last}) }
	ranges := rapid.Custom(func(t *rapid.T) netip.Prefix {
		return netip.PrefixFrom(address(rapid.Byte().Draw(t, "last")), rapid.IntRange(22, 32).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		whole, holes := ranges.Draw(t, "whole"), rapid.SliceOfN(ranges, 0, 4).Draw(t, "holes")
		left := without(whole, holes)
		for last := range 256 {
			has := func(addresses netip.Prefix) bool { return addresses.Contains(address(byte(last))) }
			require.Equal(t, has(whole) && !slices.ContainsFunc(holes, has), slices.ContainsFunc(left, has), last)
		}
	})
}
