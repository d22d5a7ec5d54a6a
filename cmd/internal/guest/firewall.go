package guest

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// HasFirewall reports whether `a13n-envd firewall raise` must keep the sandbox to public addresses. That is so with a gateway too,
// which sees only the sandbox's addresses, and not those of the machine. So it is also true of a list that must keep to public addresses.
func HasFirewall(spec sandbox.Spec) bool {
	return spec.Network == sandbox.NetworkPublic || spec.PublicOnly
}

// OwnNetworks returns a firewall's facts about this machine, and a stamp that changes when they do.
func OwnNetworks() (facts []string, stamp string, _ error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, "", fmt.Errorf("list this machine's addresses: %w", err)
	}
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		// The rest is refused anyway, and changes with every container.
		if addr := prefix.Addr(); err == nil && addr.IsGlobalUnicast() && !addr.IsPrivate() {
			if prefix.Bits() < addr.BitLen()/4 { // too wide to be a link
				prefix = netip.PrefixFrom(addr, addr.BitLen())
			}
			facts = append(facts, "local="+prefix.Masked().String())
		}
	}
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	hash := sha256.Sum256([]byte(strings.Join(facts, " ")))
	return facts, fmt.Sprintf("a13n-public-%x", hash[:8]), nil
}
