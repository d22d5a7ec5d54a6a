// Package wall is the firewall of a container's network namespace.
// It imports package policy, and with that HTTP and TLS, so it cannot be part of package netns, which every worker initializes.
package wall

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/netns"
)

// A Firewall keeps a network namespace that has a real interface to public addresses.
// It binds only processes that lack CAP_NET_ADMIN and CAP_NET_RAW.
type Firewall struct {
	// Local networks are refused although they may be public.
	Local []netip.Prefix
	// Opened networks are allowed although they are private or Local.
	Opened []netip.Prefix
	// Resolvers are allowed on port 53 and Proxies over TCP, wherever they are.
	Resolvers []netip.Addr
	Proxies   []netip.AddrPort
}

// Raise replaces the namespace's earlier Firewall, if any, in one step. It needs CAP_NET_ADMIN.
func (f Firewall) Raise() error {
	return netns.Explain(f.raise(), "add the nftables rules", "NET_ADMIN", "nftables (modules nf_tables and nft_reject_inet)")
}

// raise tracks no connections, so an answer to a refused address is refused too, and nothing there can connect inward.
func (f Firewall) raise() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "public"}
	conn.DelTable(conn.AddTable(table)) // added first, since deleting a missing table fails
	conn.AddTable(table)
	refuse := conn.AddChain(&nftables.Chain{Table: table, Name: "refuse"})
	output := conn.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	})
	add := func(chain *nftables.Chain, parts ...[]expr.Any) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
	verdicts := map[bool][]expr.Any{
		true:  {&expr.Verdict{Kind: expr.VerdictAccept}},
		false: {&expr.Verdict{Kind: expr.VerdictGoto, Chain: refuse.Name}},
	}
	// A reset fails a connect at once. Any other send fails with EPERM.
	add(refuse, metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}})
	add(refuse, []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}})

	add(output, metaIs(expr.MetaKeyOIF, binary.NativeEndian.AppendUint32(nil, netns.LoopbackIndex)...), verdicts[true])
	add(output, neighbourDiscovery(), verdicts[true])
	for _, resolver := range f.Resolvers {
		for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
			add(output, service(protocol, netip.AddrPortFrom(resolver, 53)), verdicts[true])
		}
	}
	for _, proxy := range f.Proxies {
		add(output, service(unix.IPPROTO_TCP, proxy), verdicts[true])
	}
	for _, filter := range policy.PrivateRanges(f.Opened).Filters(f.Local) {
		for _, prefixes := range setsOf(filter.Prefixes) {
			set := &nftables.Set{Table: table, Anonymous: true, Constant: true, Interval: true, KeyType: nftables.TypeIP6Addr}
			if prefixes[0].Addr().Is4() {
				set.KeyType = nftables.TypeIPAddr
			}
			if err := conn.AddSet(set, intervals(prefixes)); err != nil {
				return err
			}
			lookup := &expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID}
			add(output, loadDestination(prefixes[0].Addr()), []expr.Any{lookup}, verdicts[filter.Allow])
		}
	}
	add(output, verdicts[false])
	return conn.Flush()
}

func metaIs(key expr.MetaKey, value ...byte) []expr.Any {
	return []expr.Any{&expr.Meta{Register: 1, Key: key}, &expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: value}}
}

// neighbourDiscovery matches the ICMPv6 types without which IPv6 finds no router. Only the kernel can send them.
func neighbourDiscovery() []expr.Any {
	const listenerQuery, listenerReportV2 = 130, 143
	return append(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_ICMPV6),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1},
		&expr.Range{Register: 1, Op: expr.CmpOpEq, FromData: []byte{listenerQuery}, ToData: []byte{listenerReportV2}})
}

// loadDestination matches packets of like's family, and puts their destination in register 1.
func loadDestination(like netip.Addr) []expr.Any {
	family, offset := byte(unix.NFPROTO_IPV6), uint32(24)
	if like.Is4() {
		family, offset = unix.NFPROTO_IPV4, 16
	}
	return append(metaIs(expr.MetaKeyNFPROTO, family),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: uint32(like.BitLen() / 8)})
}

func service(protocol byte, at netip.AddrPort) []expr.Any {
	const portOffset = 2
	addr := at.Addr().Unmap()
	return slices.Concat(loadDestination(addr), []expr.Any{&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: addr.AsSlice()}},
		metaIs(expr.MetaKeyL4PROTO, protocol), []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
			&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: binary.BigEndian.AppendUint16(nil, at.Port())},
		})
}

// setsOf divides prefixes into lists that each fit an nftables set: sorted, of one family, without overlap, and short enough for one message.
func setsOf(prefixes []netip.Prefix) (sets [][]netip.Prefix) {
	const most = 256
	var previous netip.Prefix
	for _, prefix := range slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare) {
		if previous.Overlaps(prefix) { // which, in this order, lies within it
			continue
		}
		if previous.Addr().BitLen() != prefix.Addr().BitLen() || len(sets[len(sets)-1]) == most {
			sets = append(sets, nil)
		}
		sets[len(sets)-1], previous = append(sets[len(sets)-1], prefix.Masked()), prefix
	}
	return sets
}

// intervals gives each prefix as its first address and the one after its last, if there is one.
func intervals(prefixes []netip.Prefix) (elements []nftables.SetElement) {
	for _, prefix := range prefixes {
		elements = append(elements, nftables.SetElement{Key: prefix.Addr().AsSlice()})
		bytes := prefix.Addr().AsSlice()
		for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
			bytes[bit/8] |= 0x80 >> (bit % 8)
		}
		if last, _ := netip.AddrFromSlice(bytes); last.Next().IsValid() {
			elements = append(elements, nftables.SetElement{Key: last.Next().AsSlice(), IntervalEnd: true})
		}
	}
	return elements
}
