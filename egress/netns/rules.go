package netns

import (
	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/internal/layout"
)

// addRules installs, in nft's words:
//
//	type filter hook prerouting priority mangle; policy drop
//	ip daddr 127.0.0.0/8 accept
//	ip daddr SESSION accept
//	meta l4proto tcp tproxy to RESOLVER:PORT accept
//	meta l4proto udp tproxy to RESOLVER:PORT accept
//
// Unlike NAT, tproxy keeps a datagram's port and needs no connection tracking,
// whose table a Session would share with the whole machine.
func addRules() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "egress"})
	chain := conn.AddChain(&nftables.Chain{
		Table:    table,
		Name:     "capture",
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookPrerouting,
		Priority: nftables.ChainPriorityMangle,
		Policy:   new(nftables.ChainPolicyDrop),
	})
	for _, rule := range [][]expr.Any{
		destinationStartsWith([]byte{127}),
		destinationStartsWith(layout.Session().AsSlice()),
		divert(unix.IPPROTO_TCP),
		divert(unix.IPPROTO_UDP),
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(rule, &expr.Verdict{Kind: expr.VerdictAccept})})
	}
	return conn.Flush()
}

func destinationStartsWith(prefix []byte) []expr.Any {
	const destinationOffset = 16
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destinationOffset, Len: uint32(len(prefix))},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: prefix},
	}
}

func divert(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{protocol}},
		&expr.Immediate{Register: 1, Data: layout.Resolver().AsSlice()},
		&expr.Immediate{Register: 2, Data: binaryutil.BigEndian.PutUint16(gatewayPort)},
		&expr.TProxy{Family: unix.NFPROTO_IPV4, TableFamily: unix.NFPROTO_IPV4, RegAddr: 1, RegPort: 2},
	}
}
