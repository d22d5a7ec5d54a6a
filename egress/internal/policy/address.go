package policy

import (
	"net/netip"
	"slices"

	"a13n-sandbox/proto/netclass"
)

// PrivateRanges are the addresses, not public, that the operator has opened.
type PrivateRanges []netip.Prefix

// Check returns a *Denial unless the gateway may dial addr.
func (opened PrivateRanges) Check(addr netip.Addr) error {
	switch addr = netclass.Canonical(addr); {
	case netclass.IsMetadata(addr):
		return Deny("%s is a cloud metadata address, which no private range opens", addr)
	case netclass.Within(opened.linkLocal(), addr):
		return nil
	case addr.IsLinkLocalUnicast():
		return Deny("%s is a link-local address, which only a private range within %s opens", addr, linkLocal())
	}
	if err := checkUnicast(addr); err != nil || netclass.Within(opened, addr) {
		return err
	}
	if !netclass.IsPublic(addr) {
		return Deny("%s is a private address outside A13N_ENVD_EGRESS_PRIVATE_RANGES", addr)
	}
	return nil
}

// linkLocal returns the ranges that were given for link-local addresses, as opposed to those that happen to hold some.
func (opened PrivateRanges) linkLocal() []netip.Prefix {
	all := linkLocal()
	return slices.DeleteFunc(slices.Clone(opened), func(p netip.Prefix) bool { return p.Bits() < all.Bits() || !all.Overlaps(p) })
}

// isPrivateHost reports whether a policy's private host may have addr.
func isPrivateHost(addr netip.Addr) bool {
	addr = netclass.Canonical(addr)
	return addr.IsGlobalUnicast() && !netclass.IsMetadata(addr)
}

func checkUnicast(addr netip.Addr) error {
	if !addr.IsGlobalUnicast() && !addr.IsLoopback() {
		return Deny("%s is not the address of one host", addr)
	}
	return nil
}

func linkLocal() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{169, 254}), 16) }
