package gateway

import (
	"strings"

	"a13n-sandbox/egress/internal/policy"
)

// maxReferrers bounds what is remembered of SRV records. More are not followed.
const maxReferrers = 1024

// refer records that an SRV record of host names server and port, which allows them too. That adds little: whoever writes the
// record could as well point host at the server's address. Even so it counts only within host's domain, as in MongoDB's drivers.
func (g *Gateway) refer(host, server string, port uint16) {
	domain := host
	if _, parent, _ := strings.Cut(host, "."); strings.Contains(parent, ".") {
		domain = parent
	}
	server, ok := policy.Normalize(server)
	if !ok || port == 0 || !strings.HasSuffix(server, "."+domain) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.referrers == nil {
		g.referrers = map[policy.Target]string{}
	}
	if len(g.referrers) < maxReferrers {
		g.referrers[policy.Target{Name: server}] = host // for its lookup
		g.referrers[policy.Target{Name: server, Port: port}] = host
	}
}

// referredPermit allows target for as long as an entry allows that port of the host whose record named it. The caller holds mu.
func (g *Gateway) referredPermit(current *policy.Policy, target policy.Target) (_ policy.Permit, ok bool) {
	host, ok := g.referrers[target]
	if !ok {
		return policy.Permit{}, false
	}
	permit, denial := current.Decide(policy.Target{Name: host, Port: target.Port})
	permit.Rule += ", by its SRV record"
	return permit, denial == nil && (permit.Basis == policy.ByEntry || permit.Basis == policy.ByPrivateEntry)
}
