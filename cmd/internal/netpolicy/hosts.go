package netpolicy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A hostPattern is an entry of an allow-list: name, *.name or an IPv4 address, with an optional :port.
type hostPattern struct{ name, port string }

// parseHost is strict, so that what is compared here is what the daemon will understand.
func parseHost(entry string) (hostPattern, error) {
	if strings.ContainsAny(entry, "/@") { // not quoted: a URL may have a password
		return hostPattern{}, errors.New("a URL or a range is no host: write name, *.name or an IPv4 address, with an optional :port")
	}
	name, port, hasPort := strings.Cut(strings.ToLower(entry), ":")
	number, _ := strconv.ParseUint(port, 10, 16)
	_, noAddress := netip.ParseAddr(name)
	if hasPort && (number == 0 || strconv.FormatUint(number, 10) != port) || noAddress != nil && !isName(strings.TrimPrefix(name, "*.")) {
		return hostPattern{}, fmt.Errorf("%.300q is no host: write name, *.name or an IPv4 address, with an optional :port", entry)
	}
	return hostPattern{name, port}, nil
}

// isName takes lower case.
func isName(name string) bool {
	const longestName, longestLabel = 253, 63
	labels := strings.Split(name, ".")
	isBad := func(label string) bool {
		return label == "" || len(label) > longestLabel || strings.Trim(label, "-") != label || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != ""
	}
	return len(name) <= longestName && !slices.ContainsFunc(labels, isBad) && strings.Trim(labels[len(labels)-1], "0123456789") != ""
}

// CheckHost says why entry is neither a host nor a set, if so.
func CheckHost(entry string) error {
	if !IsSet(entry) {
		_, err := parseHost(entry)
		return err
	} else if sets()[entry] == nil {
		return fmt.Errorf("there is no host set %.64q: choose from %s", entry, strings.Join(SetNames(), ", "))
	}
	return nil
}

// Canonical spells an entry as the daemon reports it.
func Canonical(entry string) string {
	return strings.Replace(strings.TrimSuffix(strings.ToLower(entry), "."), ".:", ":", 1)
}

// NameOf returns an entry without its port.
func NameOf(entry string) string {
	if name, _, err := net.SplitHostPort(entry); err == nil {
		return name
	}
	return strings.Trim(entry, "[]")
}

// CheckNotLoopback refuses an entry that a sandbox would take for itself, and that would so allow nothing.
func CheckNotLoopback(entry string) error {
	name := NameOf(Canonical(entry))
	address, _ := netip.ParseAddr(name)
	isShortAddress := strings.Trim(name, "0123456789.") == "" && (strings.HasPrefix(name, "127.") || name == "0")
	if address.Unmap().IsLoopback() || address.IsUnspecified() || isShortAddress || strings.HasSuffix("."+name, ".localhost") ||
		slices.Contains([]string{"localhost.localdomain", "ip6-localhost", "ip6-loopback", "host.sandbox.internal"}, name) {
		return fmt.Errorf("%.300q is no host that a list can allow: to show a sandbox a port of this machine, use --host-port PORT", entry)
	}
	return nil
}

// covers reports whether p allows all that other does.
func (p hostPattern) covers(other hostPattern) bool {
	below, isWild := strings.CutPrefix(p.name, "*")
	return (p.port == "" || p.port == other.port) && (p.name == other.name || isWild && strings.HasSuffix(other.name, below))
}

// Covered reports whether allowed allows all that entry does. A set allows only some requests, and so covers no host.
func Covered(allowed []string, entry string) bool {
	if IsSet(entry) {
		granted, wanted := RulesOf(allowed...), RulesOf(entry)
		return len(wanted) > 0 && !slices.ContainsFunc(wanted, func(rule RequestRule) bool {
			return !slices.Contains(granted, rule) && !Covered(allowed, rule.Host)
		})
	}
	wanted, err := parseHost(entry)
	return err == nil && slices.ContainsFunc(allowed, func(entry string) bool {
		pattern, err := parseHost(entry)
		return err == nil && pattern.covers(wanted)
	})
}
