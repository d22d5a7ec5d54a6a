package policy

import (
	"net/netip"
	"os"
	"slices"
	"testing"

	"a13n-sandbox/proto/netclass"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type ipBlock struct {
	CIDR   netip.Prefix
	Except []netip.Prefix
}

func TestTheKubernetesPolicyAllowsWhatIsPublic(t *testing.T) {
	text, err := os.ReadFile("../../../image/kubernetes/network/networkpolicy.yaml")
	require.NoError(t, err)
	var manifest struct {
		Spec struct {
			Types  []string `yaml:"policyTypes"`
			Egress []struct {
				Ports []struct{ Port int }
				To    []struct {
					Block ipBlock `yaml:"ipBlock"`
				}
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &manifest))
	require.Contains(t, manifest.Spec.Types, "Egress")

	var blocks []ipBlock
	known := netclass.Known()
	edges := slices.Concat(known.Metadata, known.Reserved, netclass.Prefixes("169.254.0.0/16", "fe80::/10"), []netip.Prefix{known.Global6})
	for _, rule := range manifest.Spec.Egress {
		require.True(t, len(rule.To) > 0 || len(rule.Ports) > 0, "a rule allows everything")
		for _, port := range rule.Ports {
			require.Equal(t, 53, port.Port)
		}
		for _, to := range rule.To {
			blocks = append(blocks, to.Block)
			edges = append(append(edges, to.Block.CIDR), to.Block.Except...)
		}
	}

	// Two sets of ranges are equal if they agree on both sides of every edge.
	for _, prefix := range edges {
		first, last := prefix.Addr(), lastOf(prefix)
		for _, addr := range []netip.Addr{first.Prev(), first, last, last.Next()} {
			if !addr.IsValid() {
				continue
			}
			for _, form := range []netip.Addr{addr, throughNAT64(addr)} {
				allowed := slices.ContainsFunc(blocks, func(b ipBlock) bool { return b.CIDR.Contains(form) && !netclass.Within(b.Except, form) })
				require.Equal(t, PrivateRanges(nil).Check(form) == nil, allowed, form.String())
			}
		}
	}
}

func lastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

func throughNAT64(addr netip.Addr) netip.Addr {
	if !addr.Is4() {
		return addr
	}
	return netip.MustParseAddr("64:ff9b::" + addr.String())
}
