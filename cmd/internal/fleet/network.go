package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// Everywhere, among the denied, leaves only what is allowed.
	Everywhere = "0.0.0.0/0"

	maxNetworkEntries = 256
	// maxNetworkBytes bounds their text together, which the server holds in memory.
	maxNetworkBytes = 256 << 10
)

// A Network is what the owner of a sandbox lets it reach, within the operator's ceiling. The zero value is all of that.
type Network struct {
	// Allow has hosts, addresses and ranges, which are exceptions to the addresses and ranges of Deny.
	Allow   []string `json:"allow,omitempty"`
	Deny    []string `json:"deny,omitempty"`
	Headers []Header `json:"headers,omitempty"`
}

// A Header is set in each request to a host. Nothing in the sandbox can read its value, unless the host sends it back.
type Header struct {
	Host  string `json:"host"`
	Name  string `json:"name"`
	Value string `json:"value"`
}

// DeniesAll reports whether only what is allowed can be reached.
func (n Network) DeniesAll() bool {
	denied, _ := splitRanges(n.Deny)
	return slices.Contains(denied, netip.MustParsePrefix(Everywhere))
}

// String has no Header's value.
func (n Network) String() string {
	return fmt.Sprintf("allow=%s deny=%s headers=%d", strings.Join(n.Allow, ","), strings.Join(n.Deny, ","), len(n.Headers))
}

func (n Network) size() (bytes int) {
	for _, entry := range slices.Concat(n.Allow, n.Deny) {
		bytes += len(entry)
	}
	for _, h := range n.Headers {
		bytes += len(h.Host) + len(h.Name) + len(h.Value)
	}
	return bytes
}

// applyNetwork replaces all of spec's. There is always a gateway, so that the network can be changed later.
func (f *Fleet) applyNetwork(spec *sandbox.Spec, n Network) error {
	if max(len(n.Allow), len(n.Deny), len(n.Headers)) > maxNetworkEntries {
		return Refusal("a network has at most %d allowed entries, and as many denied ones and headers", maxNetworkEntries)
	} else if n.size() > maxNetworkBytes {
		return Refusal("a network's entries and headers are at most %d bytes together", maxNetworkBytes)
	}
	allowed, names := splitRanges(n.Allow)
	denied, others := splitRanges(n.Deny)
	if others != nil {
		return Refusal("denyOut takes addresses and ranges, and not %.128q: deny %s, and name what is allowed", others[0], Everywhere)
	} else if names != nil && !n.DeniesAll() {
		return Refusal("allowOut has the name %.128q, which narrows nothing unless denyOut has %s", names[0], Everywhere)
	}
	spec.Network, spec.HasGateway, spec.AllowHosts, spec.Rules = sandbox.NetworkListed, true, nil, netpolicy.Rules{PublicOnly: true}
	if n.DeniesAll() {
		spec.AllowHosts = names
		for _, addresses := range allowed {
			if addresses.IsSingleIP() && addresses.Addr().Is4() { // as the operator names one
				spec.AllowHosts = append(spec.AllowHosts, addresses.Addr().String())
			} else {
				spec.AllowedRanges = append(spec.AllowedRanges, addresses)
			}
		}
		return nil
	}
	for _, addresses := range denied {
		spec.DeniedRanges = append(spec.DeniedRanges, without(addresses, allowed)...)
		if len(spec.DeniedRanges) > maxNetworkEntries {
			return Refusal("denyOut without what allowOut has takes more than %d ranges", maxNetworkEntries)
		}
	}
	if spec.AllowHosts = f.Ceiling.Hosts; f.Ceiling.Network == sandbox.NetworkPublic {
		spec.Network = sandbox.NetworkPublic
	}
	return nil
}

// splitRanges takes an address for a range of one.
func splitRanges(entries []string) (ranges []netip.Prefix, others []string) {
	for _, entry := range entries {
		if addresses, err := netip.ParsePrefix(entry); err == nil {
			// The gateway sees IPv4 addresses only as such.
			if addresses = addresses.Masked(); addresses.Addr().Is4In6() {
				addresses = netip.PrefixFrom(addresses.Addr().Unmap(), addresses.Bits()-96)
			}
			ranges = append(ranges, addresses)
		} else if address, err := netip.ParseAddr(entry); err == nil {
			ranges = append(ranges, netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()))
		} else {
			others = append(others, entry)
		}
	}
	return ranges, others
}

// without returns the ranges that cover what is left of whole.
func without(whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	holes = slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
	if len(holes) == 0 {
		return []netip.Prefix{whole}
	} else if slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }) {
		return nil
	}
	bits, upper := whole.Bits(), whole.Addr().AsSlice()
	upper[bits/8] |= 0x80 >> (bits % 8)
	middle, _ := netip.AddrFromSlice(upper)
	return append(without(netip.PrefixFrom(whole.Addr(), bits+1), holes), without(netip.PrefixFrom(middle, bits+1), holes)...)
}

// SetNetwork replaces all of it, and cuts the connections that it no longer allows. If it fails, the old one stays.
func (m *Member) SetNetwork(ctx context.Context, n Network) error {
	spec := m.spec
	if err := m.fleet.applyNetwork(&spec, n); err != nil {
		return err
	}
	plan, err := m.fleet.plan(ctx, spec)
	if err != nil {
		return err
	}
	return m.change(ctx, func(ctx context.Context, l *Lease) error {
		if l.IsPaused() {
			return ErrPaused
		}
		link, err := m.dial(ctx)
		if err != nil {
			return err
		} else if err := supplyHeaders(ctx, link.Session, n.Headers); err != nil {
			return err
		} else if err := m.box.ReplaceNetwork(ctx, plan); err != nil {
			return errors.Join(asRefusal(err), supplyHeaders(ctx, link.Session, l.Network.Headers))
		}
		l.Network = n
		return nil
	})
}

// asRefusal blames the request for a policy that the daemon will not take.
func asRefusal(err error) error {
	if wire.TypeOf(err) == eipv1.ErrorType_INVALID_PARAMS {
		return Refusal("%s", wire.AsError(err).GetMessage())
	}
	return err
}

// supplyHeaders replaces those that the Session has. Its daemon keeps them only in memory.
func supplyHeaders(ctx context.Context, session *client.Session, headers []Header) error {
	rules := new(eipv1.HeaderRules)
	for _, h := range headers {
		rules.Headers = append(rules.Headers, &eipv1.HeaderRule{Host: h.Host, Name: h.Name, Value: h.Value})
	}
	for {
		described, err := session.EnvironmentDescribe(ctx, new(eipv1.EnvironmentDescribeParams))
		if err != nil {
			return err
		}
		status := described.GetSession().GetEgress()
		_, err = session.EgressUpdate(ctx, &eipv1.EgressUpdateParams{ExpectedRevision: status.GetRevision(), HeaderRules: rules})
		if wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			return asRefusal(err)
		}
	}
}
