package gateway

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/packet"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	dnsIdle = 10 * time.Second
	// maxLookups is how many of a Session's datagrams wait for the daemon's resolvers. More are dropped, and sent again.
	maxLookups = 256
)

func (g *Gateway) serveDNS(c *client) {
	for c.SetDeadline(time.Now().Add(dnsIdle)) == nil {
		query, err := dns.ReadFramed(c)
		if err != nil {
			return
		}
		if response := g.standIns.Answer(g.ctx, query, g.admitQuery); response == nil || dns.WriteFramed(c, response) != nil {
			return
		}
	}
}

// answer answers a DNS query. One that needs the daemon's resolvers runs on its own goroutine, so that it delays no other datagram.
func (u *udpRelay) answer(ends endpoints, query []byte) {
	g := u.gateway
	reply := func(query []byte) {
		if response := dns.FitDatagram(g.standIns.Answer(g.ctx, query, g.admitQuery)); response != nil {
			u.send(ends, packet.Datagram(ends.destination, ends.source, response))
		}
	}
	if !g.mayLeave(dns.KindOf(query)) {
		reply(query)
		return
	}
	select {
	case u.lookups <- struct{}{}:
		query = bytes.Clone(query)
		g.running.Go(func() {
			reply(query)
			<-u.lookups
		})
	default:
	}
}

// mayLeave reports whether the daemon's resolvers answer such a query for an allowed name.
func (g *Gateway) mayLeave(kind dnsmessage.Type) bool {
	// Behind an outer proxy, often only that proxy can resolve a name.
	return kind == dnsmessage.TypeSRV || kind == dnsmessage.TypeTXT || g.hasRealLookups()
}

func (g *Gateway) hasRealLookups() bool {
	return g.policy.Load().IsDirect() && !g.dialer.HasProxy()
}

// admitQuery is a dns.Admitter.
func (g *Gateway) admitQuery(asked string, kind dnsmessage.Type) (_ dns.Admission, ok bool) {
	name, valid := policy.Normalize(asked)
	if !valid {
		// The name is quoted, since it reaches logs and terminals.
		_ = g.deny(eipv1.EgressProtocol_DNS, policy.Target{Name: strconv.QuoteToASCII(asked)}, policy.Deny("not a host name"))
		return dns.Admission{}, false
	}
	service, host := splitService(name)
	target := policy.Target{Name: host}
	g.mu.Lock()
	permit, denial := g.decide(target)
	g.mu.Unlock()
	waits := isUnlisted(denial) && g.policy.Load().Patience(target) > 0
	switch {
	case service != "" && kind != dnsmessage.TypeSRV && kind != dnsmessage.TypeTXT && !g.hasRealLookups():
		return dns.Admission{}, false
	case (service == "_http" || service == "_https") && (denial == nil || waits) && !g.hasRealLookups():
		// apt-get looks these records up, and would follow the answer to a host that is not allowed.
		return dns.Admission{}, false
	case waits && !g.mayLeave(kind):
		return dns.Admission{Name: name}, true // the connection can wait for an approver, but a lookup cannot
	case g.record(eipv1.EgressProtocol_DNS, target, permit, "", denial) != nil:
		return dns.Admission{}, false
	case !g.mayLeave(kind) || permit.Basis == policy.ByRequest:
		return dns.Admission{Name: name}, true
	}
	referred := func(server string, port uint16) { g.refer(host, server, port) }
	return dns.Admission{Name: name, Resolver: g.dialer.Resolver, Referred: referred}, true
}

// splitService returns _http and example.com for _http._tcp.example.com, and any other name as the host.
func splitService(name string) (service, host string) {
	if labels := strings.SplitN(name, ".", 3); len(labels) == 3 && labels[0][0] == '_' && (labels[1] == "_tcp" || labels[1] == "_udp") {
		return labels[0], labels[2]
	}
	return "", name
}
