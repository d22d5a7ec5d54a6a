package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	maxPatterns = 256
	maxName     = 253
	maxLabel    = 63
)

// A Target is where a command wants to go: a name, or else a bare address.
type Target struct {
	Name string // as Normalize returns it
	Addr netip.Addr
	Port uint16 // zero for a lookup
}

// Host returns the name, or the address when there is none.
func (t Target) Host() string {
	if t.Name != "" {
		return t.Name
	}
	return t.Addr.String()
}

func (t Target) String() string { return withPort(t.Host(), t.Port) }

// IsCalled reports whether a server name or Host header means t's name.
func (t Target) IsCalled(authority string) bool {
	name, ok := NameIn(authority)
	return ok && name == t.Name
}

// NameIn is Normalize for a name that may have a port.
func NameIn(authority string) (name string, ok bool) {
	if host, _, err := net.SplitHostPort(authority); err == nil {
		authority = host
	}
	return Normalize(authority)
}

// CheckHost returns a *Denial if an HTTP request's host is another than t.
func (t Target) CheckHost(host string) error {
	if host != "" && !t.IsCalled(host) {
		return Deny("the request's host %+.255q is not the name that was dialled", host)
	}
	return nil
}

// Normalize returns a host name in lower case without its final dot, and
// whether it is a host name at all.
func Normalize(text string) (name string, ok bool) {
	text = strings.TrimSuffix(text, ".")
	if len(text) > maxName {
		return "", false
	}
	var label string
	for label = range strings.SplitSeq(text, ".") {
		if label == "" || len(label) > maxLabel || label[0] == '-' || label[len(label)-1] == '-' ||
			strings.ContainsFunc(label, func(r rune) bool { return r != '-' && !isWord(r) }) {
			return "", false
		}
	}
	// What ends in a number is an address to most resolvers: 127.1, say.
	if strings.Trim(label, "0123456789") == "" {
		return "", false
	}
	return strings.ToLower(text), true
}

func isWord(r rune) bool {
	return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

// A pattern is one entry of a host list.
type pattern struct {
	Target          // a zero port is any port
	subdomains bool // the names below Name, and not Name itself
	// span, if it is valid, stands in for Addr.
	span netip.Prefix
}

func parsePattern(text string) (pattern, error) {
	var p pattern
	if span, err := netip.ParsePrefix(text); err == nil {
		return pattern{span: span.Masked()}, nil
	} else if strings.Contains(text, "/") {
		return p, errors.New("is a URL: give a range, or a name, *.name or address with an optional :port")
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return p, errors.New("has a port outside 1-65535")
		}
		text, p.Port = host, uint16(number)
	}
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		p.Addr = addr.Unmap()
		return p, nil
	}
	var ok bool
	text, p.subdomains = strings.CutPrefix(text, "*.")
	if p.Name, ok = Normalize(text); !ok || strings.Contains(text, "_") {
		return p, errors.New("is not a name, *.name or address: names take ASCII letters, digits and inner hyphens")
	}
	return p, nil
}

// parseEach gives an entry's place in its errors and not its text, which may be a URL with a password.
func parseEach[Spec, Entry any](field string, specs []Spec, parse func(Spec) (Entry, error)) ([]Entry, error) {
	if len(specs) > maxPatterns {
		return nil, fmt.Errorf("%s has more than %d entries", field, maxPatterns)
	}
	entries := make([]Entry, len(specs))
	for i, spec := range specs {
		var err error
		if entries[i], err = parse(spec); err != nil {
			return nil, fmt.Errorf("%s[%d] %w", field, i, err)
		}
	}
	return entries, nil
}

// parsePatterns returns a list sorted and without repeats.
func parsePatterns(field string, texts []string, check func(pattern) error) ([]pattern, error) {
	patterns, err := parseEach(field, texts, func(text string) (pattern, error) {
		p, err := parsePattern(text)
		if err != nil {
			return p, err
		}
		return p, check(p)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(patterns), nil
}

func (p pattern) String() string {
	if p.span.IsValid() {
		return p.span.String()
	} else if p.subdomains {
		return "*." + p.Target.String()
	}
	return p.Target.String()
}

func (p pattern) matchesHost(t Target) bool {
	if p.span.IsValid() {
		return p.span.Contains(t.Addr)
	} else if p.subdomains {
		return strings.HasSuffix(t.Name, "."+p.Name)
	}
	return p.Name == t.Name && p.Addr == t.Addr
}

func (p pattern) matches(t Target) bool {
	return p.matchesHost(t) && (p.Port == 0 || t.Port == 0 || p.Port == t.Port)
}

// matchesAllOf is matches, except that a lookup, which has no port, matches only a pattern for every port.
func (p pattern) matchesAllOf(t Target) bool {
	return p.matchesHost(t) && (p.Port == 0 || p.Port == t.Port)
}

func firstMatch(patterns []pattern, t Target) (_ pattern, found bool) {
	for _, p := range patterns {
		if p.matches(t) {
			return p, true
		}
	}
	return pattern{}, false
}

// covers reports whether p matches everything that other does.
func (p pattern) covers(other pattern) bool {
	t := other.Target
	if other.subdomains {
		t.Name = "*." + t.Name
	}
	return p.matches(t)
}

func withPort(host string, port uint16) string {
	if port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func texts(patterns []pattern) []string {
	list := make([]string, len(patterns))
	for i, p := range patterns {
		list[i] = p.String()
	}
	return list
}
