package policy

import "net/netip"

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
}

// Check returns a *Denial unless the gateway may dial addr.
func (b Bounds) Check(addr netip.Addr) error {
	if b.Reach != ReachOpen {
		return b.Private.Check(addr)
	}
	if addr = canonical(addr); !addr.IsLinkLocalUnicast() {
		return checkUnicast(addr)
	}
	return nil
}

// CheckLocal returns a *Denial if addr is the daemon's own or a neighbour's, and closed although it may be public.
// It calls local only if the answer depends on it.
func (b Bounds) CheckLocal(addr netip.Addr, local func() ([]netip.Prefix, error)) error {
	if addr = canonical(addr); b.Reach == ReachOpen || within(b.Private, addr) {
		return nil
	}
	switch networks, err := local(); {
	case err != nil:
		return Deny("%s may be on this machine's own networks, which cannot be listed: %v", addr, err)
	case within(networks, addr):
		return Deny("%s is this machine's or a neighbour's address, outside A13N_ENVD_EGRESS_PRIVATE_RANGES", addr)
	default:
		return nil
	}
}
