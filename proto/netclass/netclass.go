// Package netclass tells the internet's addresses from the others.
package netclass

import (
	"net/netip"
	"slices"
	"sync"
)

// IsPublic reports whether addr can be that of a host on the internet. It may still be this machine's.
func IsPublic(addr netip.Addr) bool {
	known := Known()
	addr = Canonical(addr)
	return addr.IsGlobalUnicast() && !IsMetadata(addr) && !Within(known.Reserved, addr) && (addr.Is4() || known.Global6.Contains(addr))
}

// IsMetadata reports whether a cloud serves a machine's credentials at addr.
func IsMetadata(addr netip.Addr) bool { return Within(Known().Metadata, Canonical(addr)) }

// Within reports whether one of prefixes has addr.
func Within(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Canonical returns an IPv4 address as such, however IPv6 spells it.
func Canonical(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap().WithZone(""); Known().NAT64.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr
}

// Ranges are those that the other functions go by.
type Ranges struct {
	Metadata, Reserved []netip.Prefix
	// Global6 has the public addresses of IPv6, and NAT64 those that stand for IPv4's.
	Global6, NAT64 netip.Prefix
}

// Known returns the Ranges, which the caller must not change.
var Known = sync.OnceValue(func() Ranges {
	return Ranges{
		Metadata: Prefixes(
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
		Reserved: Prefixes(
			"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
			"192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
			"203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
		),
		Global6: netip.MustParsePrefix("2000::/3"),
		NAT64:   netip.MustParsePrefix("64:ff9b::/96"),
	}
})

// Prefixes parses ranges that are written in the program.
func Prefixes(texts ...string) []netip.Prefix {
	list := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		list[i] = netip.MustParsePrefix(text)
	}
	return list
}
