package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/policy"
)

// lapseCheck is the longest timer that is set for a timed host's expiry.
// Go's timers stop while the machine sleeps, so the clock must be read again.
const lapseCheck = time.Minute

// Update replaces the policy. It settles the questions that the new one answers, cuts
// the connections that lose their permission or a secret, and returns when they have ended.
func (g *Gateway) Update(exported *gatewaypb.Policy) error {
	next, err := policy.Import(exported, g.dialer.Bounds)
	if err != nil {
		return err
	}
	g.mu.Lock()
	earlier := g.policy.Swap(next)
	g.reviewQuestions()
	cut := g.reviewFlows(earlier)
	g.mu.Unlock()
	g.awaitCut(cut, "cut by an update")
	return nil
}

// reviewFlows cuts and returns the flows that earlier allowed and the current policy does not. The caller holds mu.
func (g *Gateway) reviewFlows(earlier *policy.Policy) (cut []*flow) {
	g.scheduleLapse(time.Now()) // before the review, or a host that expires during it could be missed
	for f := range g.flows {
		if f.ctx.Err() != nil {
			continue
		}
		if denial := g.reviewFlow(f, earlier); denial != nil {
			f.cancel(denial)
			cut = append(cut, f)
		}
	}
	return cut
}

func (g *Gateway) reviewFlow(f *flow, earlier *policy.Policy) error {
	current, was := g.policy.Load(), f.permit.Load().Basis
	permit, denial := g.decideAgain(f)
	if addresses := f.addresses.Load(); denial == nil && addresses != nil {
		denial = current.CheckDenied(f.target, *addresses...)
	}
	switch {
	case denial != nil:
		return denial
	case f.intercepted && !current.KeepsSecretsOf(earlier, f.target):
		return errors.New("a secret is no longer bound to this host")
	case !f.intercepted && current.HasHeadersFor(f.target):
		return errors.New("its requests are now to get headers")
	case f.direct && !current.IsDirect():
		return errors.New("the names in this connection were not checked")
	case was == policy.ByPrivateEntry && permit.Basis != was:
		return errors.New("it is no longer among the private hosts")
	case permit.Basis == policy.ByRequest && (was != policy.ByRequest || !current.KeepsRequestsOf(earlier, f.target)):
		return errors.New("fewer requests to this host are allowed")
	}
	f.permit.Store(&permit)
	return nil
}

// decideAgain is decide for a flow that is open. Its approval lasts until it ends or its host is denied.
func (g *Gateway) decideAgain(f *flow) (policy.Permit, error) {
	permit, denial := g.decide(f.target)
	if held := f.permit.Load(); held.Basis == policy.ByApproval && (isUnlisted(denial) || permit.Basis == policy.ByRequest) {
		return *held, nil
	}
	return permit, denial
}

func (g *Gateway) awaitCut(cut []*flow, why string) {
	for _, f := range cut {
		_ = g.deny(f.protocol, f.target, fmt.Errorf("%s: %w", why, context.Cause(f.ctx)))
		<-f.ended
	}
}

// scheduleLapse has the flows reviewed when the next timed host lapses, if there is one. The caller holds mu.
func (g *Gateway) scheduleLapse(now time.Time) {
	g.stopLapse()
	at, ok := g.policy.Load().NextLapse(now)
	if !ok {
		return
	}
	g.lapse = time.AfterFunc(min(at.Sub(now), lapseCheck), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.ctx.Err() == nil {
			cut := g.reviewFlows(g.policy.Load())
			g.running.Go(func() { g.awaitCut(cut, "cut") })
		}
	})
}

func (g *Gateway) stopLapse() {
	if g.lapse != nil {
		g.lapse.Stop()
		g.lapse = nil
	}
}
