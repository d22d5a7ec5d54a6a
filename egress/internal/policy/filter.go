package policy

import (
	"net/netip"
	"slices"

	"a13n-sandbox/proto/netclass"
)

// A Filter allows or refuses some destinations.
type Filter struct {
	Allow    bool
	Prefixes []netip.Prefix
}

// Filters says for a packet filter what [PrivateRanges.Check] says for one address, with local counted as private.
// The first that matches decides, and an address that none matches is refused.
func (opened PrivateRanges) Filters(local []netip.Prefix) []Filter {
	known := netclass.Known()
	linkLocalOrMany := netclass.Prefixes("169.254.0.0/16", "fe80::/10", "0.0.0.0/32", "::/128", "224.0.0.0/4", "255.255.255.255/32", "ff00::/8")
	return []Filter{
		{false, withNAT64(known.Metadata)},
		{true, withNAT64(opened.linkLocal())},
		{false, withNAT64(linkLocalOrMany)},
		{true, withNAT64(opened)},
		{false, withNAT64(slices.Concat(known.Reserved, local))},
		{true, withNAT64(append(netclass.Prefixes("0.0.0.0/0"), known.Global6))},
	}
}

// withNAT64 adds the IPv6 addresses by which a translator reaches the IPv4 ones.
func withNAT64(list []netip.Prefix) []netip.Prefix {
	nat64, all := netclass.Known().NAT64, slices.Clone(list)
	for _, prefix := range list {
		if prefix.Addr().Is4() {
			translated := nat64.Addr().As16()
			copy(translated[12:], prefix.Addr().AsSlice())
			all = append(all, netip.PrefixFrom(netip.AddrFrom16(translated), nat64.Bits()+prefix.Bits()))
		}
	}
	return all
}
