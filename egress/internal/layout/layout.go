// Package layout is what a Session's network namespace and its gateway agree on.
package layout

import "net/netip"

// ResolverText is where commands send their DNS queries.
const ResolverText = "192.0.0.1"

// LoopbackName means 127.0.0.1 of the daemon's machine, since to a Session localhost is its own.
// It is checked as any name of that address is.
const LoopbackName = "host.sandbox.internal"

// Resolver is ResolverText as an address.
func Resolver() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 0, 1}) }

// Session is the source address of whatever commands send outward.
func Session() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 0, 2}) }

// StandIns holds the addresses that commands are given in place of a name's own. Clients that guard against
// private addresses refuse every reserved range, so this is a public one: a part of 29/8, which serves nobody on the internet.
func StandIns() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{29, 213, 0, 0}), 16)
}

// The gateway's sockets, in the order in which they are handed over.
const (
	StreamSocket   = iota // accepts every outward TCP connection
	DatagramSocket        // receives every outward UDP datagram
	ReplySocket           // raw, because an answer must come from the port that was asked
	SocketCount
)
