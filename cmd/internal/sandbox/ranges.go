package sandbox

import (
	"fmt"
	"net/netip"
	"os"
	"strings"

	"a13n-sandbox/proto/usertext"
)

// RangesVariable names the private addresses that a sandbox may reach all the same.
const RangesVariable = "A13N_ENVD_EGRESS_PRIVATE_RANGES"

// PrivateRanges reads [RangesVariable] from this program's environment.
func PrivateRanges() (ranges []netip.Prefix, _ error) {
	for _, text := range usertext.Split(os.Getenv(RangesVariable)) {
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %q is neither an address nor a range such as 10.1.0.0/16", RangesVariable, text)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

// JoinRanges spells each range, with separator between them.
func JoinRanges(ranges []netip.Prefix, separator string) string {
	texts := make([]string, len(ranges))
	for i, prefix := range ranges {
		texts[i] = prefix.String()
	}
	return strings.Join(texts, separator)
}
