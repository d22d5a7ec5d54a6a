package netns

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// LocalNetworks returns this network namespace's addresses, its routers, and the networks that it reaches without a router.
func LocalNetworks() (networks []netip.Prefix, _ error) {
	add := func(address []byte, bits uint8) {
		addr, ok := netip.AddrFromSlice(address)
		// A prefix wider than an IPv4 /8 or an IPv6 /32 is a route to the internet, not a local network.
		if prefix, err := addr.Prefix(int(bits)); ok && err == nil && prefix.Bits() >= addr.BitLen()/4 {
			networks = append(networks, prefix)
		}
	}
	addHost := func(address []byte) { add(address, uint8(8*len(address))) }
	tunnels := map[uint32]bool{}
	err := errors.Join(
		dump(unix.RTM_GETLINK, func(link unix.IfInfomsg, _ map[uint16][]byte) {
			tunnels[uint32(link.Index)] = link.Flags&unix.IFF_POINTOPOINT != 0
		}),
		dump(unix.RTM_GETADDR, func(address unix.IfAddrmsg, attributes map[uint16][]byte) {
			addHost(attributes[unix.IFA_LOCAL])
			addHost(attributes[unix.IFA_ADDRESS])
			add(attributes[unix.IFA_ADDRESS], address.Prefixlen)
		}),
		dump(unix.RTM_GETROUTE, func(route unix.RtMsg, attributes map[uint16][]byte) {
			if route.Family != unix.AF_INET && route.Family != unix.AF_INET6 {
				return
			}
			addHost(attributes[unix.RTA_GATEWAY])
			device := attributes[unix.RTA_OIF]
			// A VPN routes much of the internet into its tunnel, with no router.
			onLink := route.Type == unix.RTN_UNICAST && attributes[unix.RTA_GATEWAY] == nil && attributes[unix.RTA_VIA] == nil &&
				len(device) == 4 && !tunnels[binary.NativeEndian.Uint32(device)]
			if onLink || route.Type == unix.RTN_LOCAL {
				add(attributes[unix.RTA_DST], route.Dst_len)
			}
		}))
	return networks, err
}

// dump visits each link, address or route.
func dump[Header header](kind netlink.HeaderType, visit func(Header, map[uint16][]byte)) error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	var head Header
	messages, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Dump}, Data: make([]byte, binary.Size(head)),
	})
	if err != nil {
		return err
	}
	for _, message := range messages {
		size, err := binary.Decode(message.Data, binary.NativeEndian, &head)
		if err != nil {
			return err
		}
		list, err := netlink.UnmarshalAttributes(message.Data[size:])
		if err != nil {
			return err
		}
		attributes := map[uint16][]byte{}
		for _, attribute := range list {
			attributes[attribute.Type] = attribute.Data
		}
		visit(head, attributes)
	}
	return nil
}
