package sandbox

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A hostPattern is an entry of an allow-list: name, *.name or an IPv4 address, with an optional :port.
type hostPattern struct{ name, port string }

// parseHost is strict, so that what is compared here is what the daemon will understand.
func parseHost(entry string) (hostPattern, error) {
	name, port, hasPort := strings.Cut(strings.ToLower(entry), ":")
	number, _ := strconv.ParseUint(port, 10, 16)
	valid := !hasPort || number > 0 && strconv.FormatUint(number, 10) == port
	for label := range strings.SplitSeq(strings.TrimPrefix(name, "*."), ".") {
		valid = valid && label != "" && strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
	}
	if !valid {
		return hostPattern{}, fmt.Errorf("%q is no host: write name, *.name or an IPv4 address, with an optional :port", entry)
	}
	return hostPattern{name, port}, nil
}

// CheckHost says why entry cannot be in a Ceiling's list, if so.
func CheckHost(entry string) error {
	_, err := parseHost(entry)
	return err
}

// covers reports whether p allows all that other does.
func (p hostPattern) covers(other hostPattern) bool {
	below, isWild := strings.CutPrefix(p.name, "*")
	return (p.port == "" || p.port == other.port) && (p.name == other.name || isWild && strings.HasSuffix(other.name, below))
}

// covered reports whether one of allowed allows all that entry does.
func covered(allowed []string, entry string) bool {
	wanted, err := parseHost(entry)
	return err == nil && slices.ContainsFunc(allowed, func(entry string) bool {
		pattern, err := parseHost(entry)
		return err == nil && pattern.covers(wanted)
	})
}
