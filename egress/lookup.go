package egress

import (
	"bytes"
	"strconv"
	"strings"
	"time"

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
		if response := g.standIns.Answer(g.ctx, query, g.admitName, g.resolver()); response == nil || dns.WriteFramed(c, response) != nil {
			return
		}
	}
}

// answer holds up no other datagram while the daemon's resolvers are asked.
func (u *udpRelay) answer(ends endpoints, query []byte) {
	g, resolver := u.gateway, u.gateway.resolver()
	reply := func(query []byte) {
		if response := dns.FitDatagram(g.standIns.Answer(g.ctx, query, g.admitName, resolver)); response != nil {
			u.send(ends, packet.Datagram(ends.destination, ends.source, response))
		}
	}
	if resolver == nil {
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

// resolver returns nil unless queries may leave. Behind a proxy they do not: often only it can resolve a name.
func (g *Gateway) resolver() *dns.Resolver {
	if dialer := &g.service.dialer; g.policy.Load().IsDirect() && !dialer.HasProxy() {
		return dialer.Resolver
	}
	return nil
}

// admitName decides on a lookup, and returns the name's normal form.
func (g *Gateway) admitName(asked string) (string, bool) {
	name, valid := policy.Normalize(asked)
	if !valid {
		// Quoted, for it is on its way to logs and terminals.
		_ = g.record(eipv1.EgressProtocol_DNS, policy.Target{Name: strconv.QuoteToASCII(asked)}, "", policy.Deny("not a host name"))
		return "", false
	}
	target, current := policy.Target{Name: name}, g.policy.Load()
	rule, denial := current.Decide(target)
	if _, err := current.Decide(policy.Target{Name: hostOfService(name)}); denial != nil && err == nil {
		return "", false // apt-get and others ask in passing, and are denied nothing.
	}
	return name, g.record(eipv1.EgressProtocol_DNS, target, rule, denial) == nil
}

// hostOfService returns example.com for _http._tcp.example.com, and any other name as it is.
func hostOfService(name string) string {
	if labels := strings.SplitN(name, ".", 3); len(labels) == 3 && labels[0][0] == '_' && (labels[1] == "_tcp" || labels[1] == "_udp") {
		return labels[2]
	}
	return name
}
