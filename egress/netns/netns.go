// Package netns sets up a Session's network namespace from the inside.
//
// The namespace has no interface but loopback. The default route leads there
// too, where a rule hands each packet, unchanged, to a socket of the gateway.
// So without the rules or the gateway there is no network at all.
//
// Package wall is for a container's namespace instead, which has no gateway.
package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/internal/layout"
)

// ResolvConf is the /etc/resolv.conf of a captured namespace.
const ResolvConf = "nameserver " + layout.ResolverText + "\n"

const (
	// LoopbackIndex is the same in every namespace.
	LoopbackIndex = 1
	// gatewayPort is the one port that commands cannot listen on. It lies above
	// the ephemeral range.
	gatewayPort = 61013
)

// RaiseLoopback brings up the loopback interface. It needs CAP_NET_ADMIN.
func RaiseLoopback() error {
	return Explain(raiseLoopback(), "raise the loopback interface", "NET_ADMIN", "CONFIG_INET")
}

// Capture raises loopback and steers all other IPv4 traffic to the sockets that
// it returns, which the caller closes. It needs CAP_NET_ADMIN and CAP_NET_RAW.
func Capture() ([]*os.File, error) {
	if err := RaiseLoopback(); err != nil {
		return nil, err
	}
	if err := addDefaultRoute(); err != nil {
		return nil, Explain(err, "add the default route", "NET_ADMIN", "CONFIG_INET")
	}
	if err := addRules(); err != nil {
		return nil, Explain(err, "add the nftables rules", "NET_ADMIN", "nftables with tproxy (modules nf_tables and nft_tproxy)")
	}
	sockets, err := openSockets()
	return sockets, Explain(err, "open the gateway's sockets", "NET_RAW", "raw and transparent IPv4 sockets")
}

// Explain adds to err what was missing and how to grant it.
func Explain(err error, action, capability, facility string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("cannot %s: %w; this needs CAP_%s (docker run --cap-add %[3]s)", action, err, capability)
	default:
		return fmt.Errorf("cannot %s: %w; the host's kernel must offer %s", action, err, facility)
	}
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// addDefaultRoute also gives the Session an address outside 127/8, without
// which getaddrinfo takes the machine to have no IPv4.
func addDefaultRoute() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()

	own := layout.Session().AsSlice()
	address := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: LoopbackIndex}
	if err := create(conn, unix.RTM_NEWADDR, address, netlink.Attribute{Type: unix.IFA_LOCAL, Data: own}); err != nil {
		return err
	}
	route := unix.RtMsg{
		Family:   unix.AF_INET,
		Table:    unix.RT_TABLE_MAIN,
		Protocol: unix.RTPROT_BOOT,
		Scope:    unix.RT_SCOPE_LINK,
		Type:     unix.RTN_UNICAST,
	}
	return create(conn, unix.RTM_NEWROUTE, route,
		netlink.Attribute{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, LoopbackIndex)},
		netlink.Attribute{Type: unix.RTA_PREFSRC, Data: own})
}

// A header starts a routing message.
type header interface {
	unix.IfInfomsg | unix.IfAddrmsg | unix.RtMsg
}

func create[Header header](conn *netlink.Conn, kind netlink.HeaderType, header Header, attributes ...netlink.Attribute) error {
	head, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		return err
	}
	tail, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		return err
	}
	_, err = conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Excl},
		Data:   append(head, tail...),
	})
	return err
}
