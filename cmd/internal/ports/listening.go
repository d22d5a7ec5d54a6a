package ports

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// gatewayPort is the daemon's own, in a Session that has a network policy.
	gatewayPort = 61013
	// socketLines is how much of each table is read. The kernel lists the listeners first.
	socketLines = 2000
)

// Listening returns the addresses on which something listens for TCP in the Session, by port.
func Listening(ctx context.Context, session *client.Session) (addresses []netip.AddrPort, _ error) {
	for _, table := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		read, err := session.FileReadText(ctx, &eipv1.FileReadTextParams{Path: table, LineLimit: socketLines, MaxLineLength: 256})
		if err != nil && !strings.HasSuffix(table, "6") {
			return nil, err
		}
		for line := range strings.Lines(read.GetText()) {
			if address, ok := parseListener(line); ok && (address.Port() != gatewayPort || session.Descriptor().GetEgress() == nil) {
				addresses = append(addresses, address)
			}
		}
	}
	slices.SortFunc(addresses, func(a, b netip.AddrPort) int { return cmp.Or(cmp.Compare(a.Port(), b.Port()), a.Compare(b)) })
	return slices.Compact(addresses), nil
}

// parseListener reads a line of the kernel's table, in which an address is words of four bytes, each with its last byte first.
func parseListener(line string) (_ netip.AddrPort, ok bool) {
	const localField, stateField, listenState = 1, 3, "0A"
	fields := strings.Fields(line)
	if len(fields) <= stateField || fields[stateField] != listenState {
		return netip.AddrPort{}, false
	}
	host, port, _ := strings.Cut(fields[localField], ":")
	raw, _ := hex.DecodeString(host)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, ok := netip.AddrFromSlice(raw)
	number, err := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(address, uint16(number)), ok && err == nil
}
