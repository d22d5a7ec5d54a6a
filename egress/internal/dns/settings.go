package dns

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/egress/internal/layout"
)

// settings are what resolv.conf and hosts say.
type settings struct {
	servers []netip.AddrPort
	search  []string
	hosts   map[string][]netip.Addr

	timeout         time.Duration // of one question to one server
	attempts        int
	tcpOnly, noIPv6 bool
}

func parseSettings(resolvConf, hosts string) settings {
	s := settings{hosts: map[string][]netip.Addr{}, timeout: 3 * time.Second, attempts: 2}
	forEachEntry(resolvConf, func(key string, values []string) {
		switch key {
		case "nameserver":
			if addr, err := netip.ParseAddr(values[0]); err == nil {
				s.servers = append(s.servers, netip.AddrPortFrom(addr, Port))
			}
		case "search", "domain":
			s.search = values
		case "options":
			for _, option := range values {
				s.setOption(option)
			}
		}
	})
	if s.servers == nil {
		s.servers = append(s.servers, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port))
	}
	forEachEntry("127.0.0.1 "+layout.LoopbackName+"\n"+hosts, func(key string, names []string) {
		if addr, err := netip.ParseAddr(key); err == nil {
			for _, name := range names {
				name = strings.ToLower(strings.TrimSuffix(name, "."))
				s.hosts[name] = append(s.hosts[name], addr)
			}
		}
	})
	return s
}

// setOption caps numbers as glibc does, and like it passes over what it does not know.
func (s *settings) setOption(option string) {
	name, value, _ := strings.Cut(option, ":")
	switch number, err := strconv.Atoi(value); {
	case name == "timeout" && err == nil:
		s.timeout = time.Duration(min(max(number, 1), 30)) * time.Second
	case name == "attempts" && err == nil:
		s.attempts = min(max(number, 1), 5)
	case name == "use-vc":
		s.tcpOnly = true
	case name == "no-aaaa":
		s.noIPv6 = true
	}
}

func forEachEntry(text string, visit func(key string, values []string)) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 {
			visit(fields[0], fields[1:])
		}
	}
}
