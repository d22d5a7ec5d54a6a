package egress

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A flow is a TCP connection or a UDP conversation that the policy allows.
type flow struct {
	protocol    eipv1.EgressProtocol_Enum
	target      policy.Target
	rule        string
	intercepted bool

	ctx    context.Context // ends when the flow is to be cut
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

// targetOf returns what a command meant by dialling destination.
func (g *Gateway) targetOf(destination netip.AddrPort) policy.Target {
	if name, ok := g.standIns.Name(destination.Addr()); ok {
		return policy.Target{Name: name, Port: destination.Port()}
	}
	return policy.Target{Addr: destination.Addr(), Port: destination.Port()}
}

// admit returns a flow, which the caller releases, or a denial that it has
// recorded. The lock lets no update fall between deciding and enlisting.
func (g *Gateway) admit(protocol eipv1.EgressProtocol_Enum, target policy.Target) (*flow, error) {
	g.mu.Lock()
	current := g.policy.Load()
	rule, denial := current.Decide(target)
	if denial != nil {
		g.mu.Unlock()
		return nil, g.record(protocol, target, "", denial)
	}
	defer g.mu.Unlock()
	f := &flow{protocol: protocol, target: target, rule: rule, ended: make(chan struct{})}
	f.intercepted = current.HasSecretFor(target) ||
		g.service.interceptAll && target.Name != "" && target.Port == policy.HTTPSPort
	f.ctx, f.cancel = context.WithCancelCause(g.ctx)
	g.flows[f] = struct{}{}
	return f, nil
}

func (g *Gateway) release(f *flow) {
	f.cancel(nil)
	g.mu.Lock()
	delete(g.flows, f)
	g.mu.Unlock()
	close(f.ended)
}

// dial completes the decision on f, now with its addresses, and acts on it.
func (g *Gateway) dial(f *flow) (net.Conn, error) {
	network, isHTTPS := "udp", false
	if f.protocol == eipv1.EgressProtocol_TCP {
		network, isHTTPS = "tcp", f.intercepted || f.target.Port == policy.HTTPSPort
	}
	route, err := g.service.dialer.Route(f.ctx, network, f.target, isHTTPS)
	if f.ctx.Err() != nil {
		return nil, context.Cause(f.ctx)
	}
	if err := g.record(f.protocol, f.target, f.rule, err); err != nil {
		return nil, err
	}
	return route.Dial(f.ctx)
}

// record reports that rule allows target, or else that denial refuses it. The
// traffic may pass only if it returns nil.
func (g *Gateway) record(protocol eipv1.EgressProtocol_Enum, target policy.Target, rule string, denial error) error {
	if denial != nil {
		rule = denial.Error()
	}
	g.reporting.Lock()
	defer g.reporting.Unlock()
	if g.decided == nil {
		return net.ErrClosed
	}
	err := g.decided(&eipv1.EgressDecision{
		Time:     timestamppb.Now(),
		Protocol: protocol,
		Host:     target.Host(),
		Port:     uint32(target.Port),
		Allowed:  denial == nil,
		Rule:     rule,
	})
	if denial == nil && err != nil {
		return policy.Deny("the decision could not be recorded")
	}
	return denial
}

// answer returns the response to a DNS query, or nil.
func (g *Gateway) answer(query []byte) []byte {
	return g.standIns.Answer(query, func(asked string) (string, bool) {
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
	})
}

// hostOfService returns example.com for _http._tcp.example.com, and any other name as it is.
func hostOfService(name string) string {
	if labels := strings.SplitN(name, ".", 3); len(labels) == 3 && labels[0][0] == '_' && (labels[1] == "_tcp" || labels[1] == "_udp") {
		return labels[2]
	}
	return name
}
