package policy

import (
	"net/netip"
	"slices"
	"sync"
)

// PrivateRanges are the addresses, not public, that the operator has opened.
type PrivateRanges []netip.Prefix

// Check returns a *Denial unless the gateway may dial addr.
func (opened PrivateRanges) Check(addr netip.Addr) error {
	known := ranges()
	switch addr = canonical(addr); {
	case within(known.metadata, addr):
		return Deny("%s is a cloud metadata address, which no private range opens", addr)
	case within(opened.linkLocal(), addr):
		return nil
	case addr.IsLinkLocalUnicast():
		return Deny("%s is a link-local address, which only a private range within %s opens", addr, known.linkLocal)
	}
	if err := checkUnicast(addr); err != nil || within(opened, addr) {
		return err
	}
	if within(known.reserved, addr) || addr.Is6() && !known.global6.Contains(addr) {
		return Deny("%s is a private address outside A13N_ENVD_EGRESS_PRIVATE_RANGES", addr)
	}
	return nil
}

// linkLocal returns the ranges that were given for link-local addresses, as opposed to those that happen to hold some.
func (opened PrivateRanges) linkLocal() []netip.Prefix {
	all := ranges().linkLocal
	return slices.DeleteFunc(slices.Clone(opened), func(p netip.Prefix) bool { return p.Bits() < all.Bits() || !all.Overlaps(p) })
}

// isPrivateHost reports whether a policy's private host may have addr.
func isPrivateHost(addr netip.Addr) bool {
	addr = canonical(addr)
	return addr.IsGlobalUnicast() && !within(ranges().metadata, addr)
}

// canonical returns an IPv4 address as such, however IPv6 spells it.
func canonical(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap().WithZone(""); ranges().nat64.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr
}

func checkUnicast(addr netip.Addr) error {
	if !addr.IsGlobalUnicast() && !addr.IsLoopback() {
		return Deny("%s is not the address of one host", addr)
	}
	return nil
}

func within(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

type knownRanges struct {
	metadata, reserved        []netip.Prefix
	linkLocal, global6, nat64 netip.Prefix
}

var ranges = sync.OnceValue(func() knownRanges {
	return knownRanges{
		metadata: prefixes(
			"100.100.100.200/32",     // Alibaba
			"168.63.129.16/32",       // Azure
			"169.254.0.23/32",        // Tencent
			"169.254.10.10/32",       // Tencent
			"169.254.42.42/32",       // Scaleway
			"169.254.169.0/24",       // most clouds
			"169.254.170.0/24",       // AWS, for containers
			"fd00:42::42/128",        // Scaleway
			"192.0.0.192/32",         // Oracle
			"fd00:c1::a9fe:a9fe/128", // Oracle
			"fd00:ec2::/64",          // AWS
			"fd20:ce::254/128",       // Google
		),
		reserved: prefixes(
			"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
			"192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
			"203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
		),
		linkLocal: netip.MustParsePrefix("169.254.0.0/16"),
		global6:   netip.MustParsePrefix("2000::/3"),
		nat64:     netip.MustParsePrefix("64:ff9b::/96"),
	}
})

func prefixes(texts ...string) []netip.Prefix {
	list := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		list[i] = netip.MustParsePrefix(text)
	}
	return list
}
