package policy

import (
	"net/netip"
	"slices"
	"testing"

	"a13n-sandbox/proto/netclass"

	"github.com/stretchr/testify/require"
)

func TestFiltersAgreeWithCheckAtEveryEdge(t *testing.T) {
	for _, opened := range []PrivateRanges{nil, netclass.Prefixes("10.1.0.0/16", "fd00::/8"), netclass.Prefixes("0.0.0.0/0"), netclass.Prefixes("169.254.0.0/16"), netclass.Prefixes("169.254.1.2/32")} {
		filters := opened.Filters(nil)
		for _, filter := range filters {
			for _, prefix := range filter.Prefixes {
				last := prefix.Addr().AsSlice()
				for bit := prefix.Bits(); bit < 8*len(last); bit++ {
					last[bit/8] |= 0x80 >> (bit % 8)
				}
				end, _ := netip.AddrFromSlice(last)
				for _, addr := range []netip.Addr{prefix.Addr().Prev(), prefix.Addr(), end, end.Next()} {
					if !addr.IsValid() {
						continue
					}
					first := slices.IndexFunc(filters, func(f Filter) bool { return netclass.Within(f.Prefixes, addr) })
					require.Equal(t, opened.Check(addr) == nil, first >= 0 && filters[first].Allow, "%s with %s open", addr, opened)
				}
			}
		}
	}
}
