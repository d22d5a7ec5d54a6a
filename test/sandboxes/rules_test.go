//go:build linux

package sandboxes

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// requireMetadataIsRefused reads the rules of a sandbox that has 169.254.128.0/17 opened. No test dials a metadata address.
func (i island) requireMetadataIsRefused(u user, name, when string) {
	u.t.Helper()
	var conn *nftables.Conn
	// The engine numbers processes as the island's own /proc does.
	require.NoError(u.t, harness.InNetworkOf(i.machine+"/root/proc/"+u.inspect(name, "{{.State.Pid}}"), func() (err error) {
		conn, err = nftables.New(nftables.AsLasting())
		return err
	}))
	defer func() { require.NoError(u.t, conn.CloseLasting()) }()
	for address, want := range map[string]string{
		"169.254.169.254": "refuse", "168.63.129.16": "refuse", "fd00:ec2::254": "refuse", "64:ff9b::a9fe:a9fe": "refuse",
		"169.254.200.5": "accept", "168.63.129.17": "accept",
	} {
		require.Equal(u.t, want, verdictOn(u.t, conn, netip.MustParseAddr(address)), "%s, %s", address, when)
	}
}

// verdictOn returns "accept", or the chain to go to, of the first rule whose set has address.
func verdictOn(t *testing.T, conn *nftables.Conn, address netip.Addr) string {
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "public"}
	rules, err := conn.GetRules(table, &nftables.Chain{Name: "output"})
	require.NoError(t, err)
	for _, rule := range rules {
		for i, expression := range rule.Exprs {
			lookup, ok := expression.(*expr.Lookup)
			if !ok {
				continue
			}
			edges, err := conn.GetSetElements(&nftables.Set{Table: table, Name: lookup.SetName})
			require.NoError(t, err)
			if !holds(edges, address) {
				continue
			}
			verdict := rule.Exprs[i+1].(*expr.Verdict)
			if verdict.Kind == expr.VerdictAccept {
				return "accept"
			}
			return verdict.Chain
		}
	}
	return "no rule"
}

// holds reports whether more of a set's intervals start than end, up to address.
func holds(edges []nftables.SetElement, address netip.Addr) bool {
	open := 0
	for _, edge := range edges {
		switch {
		case len(edge.Key) != len(address.AsSlice()) || slices.Compare(edge.Key, address.AsSlice()) > 0:
		case edge.IntervalEnd:
			open--
		default:
			open++
		}
	}
	return open > 0
}
