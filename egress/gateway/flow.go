package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"

	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/upstream"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A flow is a TCP connection or a UDP conversation that the policy allows.
type flow struct {
	protocol eipv1.EgressProtocol_Enum
	target   policy.Target
	// permit changes with the policy. It is stored under the gateway's lock.
	permit atomic.Pointer[policy.Permit]
	// addresses are the target's at the latest dial.
	addresses   atomic.Pointer[[]netip.Addr]
	intercepted bool
	// direct says that its bytes are not inspected, since the policy lets a command dial any server that they could name.
	direct bool
	// plain says that its intercepted requests have no TLS, and forwarded that they go to an outer proxy.
	// Only its own goroutine sets them.
	plain, forwarded bool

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

// decide returns what the policy, an SRV record or an approver says of target. The caller holds mu.
func (g *Gateway) decide(target policy.Target) (policy.Permit, error) {
	current := g.policy.Load()
	permit, denial := current.Decide(target)
	if isUnlisted(denial) {
		if referred, ok := g.referredPermit(current, target); ok {
			return referred, nil
		}
	}
	if yes, ok := g.asking.answerFor(target.Name); ok && yes.refusal == nil &&
		(isUnlisted(denial) || permit.Basis == policy.ByRequest && yes.explicit) {
		return policy.Permit{Basis: policy.ByApproval, Rule: "approved once", Approver: yes.by}, nil
	}
	return permit, denial
}

func isUnlisted(err error) bool {
	denial, ok := errors.AsType[*policy.Denial](err)
	return ok && denial.Unlisted
}

// admit returns a flow, which the caller releases, or a denial, which the caller records.
// It decides and registers the flow under one lock, so that no update can miss it.
func (g *Gateway) admit(protocol eipv1.EgressProtocol_Enum, target policy.Target) (*flow, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	permit, denial := g.decide(target)
	if denial != nil {
		return nil, denial
	}
	current := g.policy.Load()
	f := &flow{protocol: protocol, target: target, ended: make(chan struct{})}
	f.permit.Store(&permit)
	f.intercepted = permit.Basis == policy.ByRequest || g.needsTLS(target)
	f.direct = current.IsDirect() && !f.intercepted
	f.ctx, f.cancel = context.WithCancelCause(g.ctx)
	g.flows[f] = struct{}{}
	return f, nil
}

// needsTLS reports whether target is intercepted even if all of it is allowed, and takes nothing but HTTPS.
func (g *Gateway) needsTLS(target policy.Target) bool {
	current := g.policy.Load()
	return current.HasSecretFor(target) || current.HasHeadersFor(target) || g.interceptAll && target.Name != "" && target.Port == policy.HTTPSPort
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
	case f.intercepted && !f.plain || f.target.Port == policy.HTTPSPort:
		kind = upstream.HTTPS
	case f.target.Port == httpPort:
		kind = upstream.RawHTTP
	}
	permit := *f.permit.Load()
	route, err := g.dialer.Route(f.ctx, kind, f.target, permit.Basis)
	if err == nil {
		// Store the addresses before loading the policy, so that a concurrent update either sees them or is seen here.
		f.addresses.Store(&route.Addresses)
		err = g.policy.Load().CheckDenied(f.target, route.Addresses...)
	}
	if f.ctx.Err() != nil {
		return nil, context.Cause(f.ctx)
	}
	if err := g.record(f.protocol, f.target, permit, "", err); err != nil {
		return nil, err
	}
	return route.Dial(f.ctx)
}

// deny records a denial, and returns it.
func (g *Gateway) deny(protocol eipv1.EgressProtocol_Enum, target policy.Target, denial error) error {
	return g.record(protocol, target, policy.Permit{}, "", denial)
}

// record reports that permit allows target, or else that denial refuses it. The
// traffic may pass only if it returns nil. request is empty unless request rules decided.
func (g *Gateway) record(protocol eipv1.EgressProtocol_Enum, target policy.Target, permit policy.Permit, request string, denial error) error {
	decision := &eipv1.EgressDecision{
		Protocol: protocol, Host: target.Host(), Port: uint32(target.Port), Request: policy.Printable(request),
		Allowed: denial == nil, Rule: permit.Rule, Approver: permit.Approver,
	}
	if denial != nil {
		decision.Rule, decision.Approver = denial.Error(), ""
		if refusal, ok := errors.AsType[*policy.Denial](denial); ok {
			decision.Approver = refusal.Approver
		}
	}
	decision.Rule = policy.Printable(decision.Rule)
	g.reporting.Lock()
	defer g.reporting.Unlock()
	if err := g.daemon.Decided(decision); denial == nil && err != nil {
		return policy.Deny("the decision could not be recorded")
	}
	return denial
}
