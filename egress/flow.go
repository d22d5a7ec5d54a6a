package egress

import (
	"context"
	"net"
	"net/netip"

	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/upstream"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A flow is a TCP connection or a UDP conversation that the policy allows.
type flow struct {
	protocol    eipv1.EgressProtocol_Enum
	target      policy.Target
	rule        string
	intercepted bool
	// direct says that its bytes are not looked at: any server that they could name can be dialled too.
	direct bool
	// forwarded says that it is plain HTTP, whose requests go to an outer proxy. Only its own goroutine sets it.
	forwarded bool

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
	f.direct = current.IsDirect() && !f.intercepted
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
	kind := upstream.TCP
	switch {
	case f.protocol == eipv1.EgressProtocol_UDP:
		kind = upstream.UDP
	case f.forwarded:
		kind = upstream.HTTP
	case f.intercepted || f.target.Port == policy.HTTPSPort:
		kind = upstream.HTTPS
	case f.target.Port == httpPort:
		kind = upstream.RawHTTP
	}
	route, err := g.service.dialer.Route(f.ctx, kind, f.target, f.rule != policy.PublicRule)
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
