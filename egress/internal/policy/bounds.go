package policy

import (
	"net/netip"

	"a13n-sandbox/proto/netclass"
)

// A Reach is how far the operator lets a policy's public mode go.
type Reach int

const (
	// ReachNames is every name whose addresses are public.
	ReachNames Reach = iota
	// ReachPublic is those addresses too, dialled without a name.
	ReachPublic
	// ReachOpen is every name and address that the daemon itself reaches.
	ReachOpen
)

// Bounds are the operator's, and hold for every policy.
type Bounds struct {
	Reach   Reach
	Private PrivateRanges
	// PrivateHosts lets a policy name hosts whose addresses are private.
	PrivateHosts bool
}

// CheckFor returns a *Denial unless a target that is allowed on that basis may have addr.
// local lists the networks of the daemon and its neighbours.
func (b Bounds) CheckFor(basis Basis, addr netip.Addr, local func() ([]netip.Prefix, error)) error {
	switch {
	case basis == ByPrivateEntry && isPrivateHost(addr):
		return nil
	case basis == ByApproval && netclass.Canonical(addr).IsLoopback():
		return Deny("%s is a loopback address, which no approval opens", addr)
	case basis == ByApproval || basis == ByPrivateEntry:
		b.Reach = min(b.Reach, ReachPublic)
	}
	if err := b.Check(addr); err != nil || basis != ByMode && basis != ByApproval {
		return err
	}
	return b.checkLocal(addr, local)
}

// Check returns a *Denial unless the gateway may dial addr.
func (b Bounds) Check(addr netip.Addr) error {
	if b.Reach != ReachOpen {
		return b.Private.Check(addr)
	}
	if addr = netclass.Canonical(addr); !addr.IsLinkLocalUnicast() {
		return checkUnicast(addr)
	}
	return nil
}

// checkLocal returns a *Denial if addr is the daemon's own or a neighbour's, and closed although it may be public.
// It calls local only if the answer depends on it.
func (b Bounds) checkLocal(addr netip.Addr, local func() ([]netip.Prefix, error)) error {
	if addr = netclass.Canonical(addr); b.Reach == ReachOpen || netclass.Within(b.Private, addr) {
		return nil
	}
	switch networks, err := local(); {
	case err != nil:
		return Deny("%s may be on this machine's own networks, which cannot be listed: %v", addr, err)
	case netclass.Within(networks, addr):
		return Deny("%s is this machine's or a neighbour's address, outside A13N_ENVD_EGRESS_PRIVATE_RANGES", addr)
	default:
		return nil
	}
}
