// Package packet builds the IPv4 packets that the gateway sends into a Session.
package packet

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

const (
	ipHeaderSize  = 20
	udpHeaderSize = 8
	// MaxPayload is the most that a datagram holds.
	MaxPayload = 1<<16 - 1 - ipHeaderSize - udpHeaderSize
	// ControlBytes is room for the control messages that Destination reads.
	ControlBytes = 128
)

// Destination returns where a datagram was sent, given its control messages.
func Destination(control []byte) (netip.AddrPort, bool) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		address, _ := unix.ParseOrigDstAddr(&message)
		if v4, ok := address.(*unix.SockaddrInet4); ok {
			return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port)), true
		}
	}
	return netip.AddrPort{}, false
}

// Datagram returns a UDP packet. It has no checksum, as it never leaves memory.
func Datagram(from, to netip.AddrPort, payload []byte) []byte {
	size := udpHeaderSize + len(payload)
	p := ipHeader(unix.IPPROTO_UDP, from.Addr(), to.Addr(), size)
	for _, field := range []uint16{from.Port(), to.Port(), uint16(size), 0} {
		p = binary.BigEndian.AppendUint16(p, field)
	}
	return append(p, payload...)
}

// Unreachable returns the ICMP port-unreachable error for a datagram.
func Unreachable(from, to netip.AddrPort) []byte {
	const destinationUnreachable, portUnreachable = 3, 3
	message := append([]byte{destinationUnreachable, portUnreachable, 7: 0}, Datagram(from, to, nil)...)
	binary.BigEndian.PutUint16(message[2:], checksum(message))
	return append(ipHeader(unix.IPPROTO_ICMP, to.Addr(), from.Addr(), len(message)), message...)
}

// ipHeader leaves the identifier and the checksum for the kernel to fill in.
func ipHeader(protocol byte, from, to netip.Addr, payloadSize int) []byte {
	const versionAndSize, timeToLive = 4<<4 | ipHeaderSize/4, 64
	header := make([]byte, ipHeaderSize, ipHeaderSize+payloadSize)
	header[0], header[8], header[9] = versionAndSize, timeToLive, protocol
	binary.BigEndian.PutUint16(header[2:], uint16(ipHeaderSize+payloadSize))
	copy(header[12:16], from.AsSlice())
	copy(header[16:20], to.AsSlice())
	return header
}

// checksum is that of RFC 1071, for an even number of bytes.
func checksum(message []byte) uint16 {
	var sum uint32
	for ; len(message) > 0; message = message[2:] {
		sum += uint32(binary.BigEndian.Uint16(message))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}
