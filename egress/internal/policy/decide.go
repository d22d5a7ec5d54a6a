package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/proto/netclass"
)

// A Denial is a refusal by rule, as opposed to a failure on the way.
type Denial struct {
	Reason string
	// Unlisted says that nothing allows the target, and nothing forbids it either.
	Unlisted bool
	// Approver is who refused, if anyone did.
	Approver string
}

func (d *Denial) Error() string { return d.Reason }

// Deny returns a *Denial.
func Deny(format string, args ...any) error { return &Denial{Reason: fmt.Sprintf(format, args...)} }

func unlisted(format string, args ...any) error {
	return &Denial{Reason: fmt.Sprintf(format, args...), Unlisted: true}
}

// A Basis is what allows a target. It settles which addresses the target may have.
type Basis int

// The bases.
const (
	// ByMode is public mode, or an entry that may reach no more.
	ByMode Basis = iota
	// ByEntry is an entry of the allow-list, or a timed host.
	ByEntry
	// ByPrivateEntry is an entry of the private hosts.
	ByPrivateEntry
	// ByRequest is request rules alone. Only what DecideRequest allows may reach the target.
	ByRequest
	// ByApproval is an approver's answer.
	ByApproval
)

// A Permit says why a target is allowed.
type Permit struct {
	Basis Basis
	Rule  string
	// Approver is who approved, under ByApproval.
	Approver string
}

// IsDirect reports whether any address within the Bounds may be dialled without a name.
func (p *Policy) IsDirect() bool { return p.public && p.bounds.Reach != ReachNames }

// Decide returns what allows t, or a *Denial. Its addresses are still to be checked, by Bounds.CheckFor and CheckDenied.
func (p *Policy) Decide(t Target) (Permit, error) {
	if err := p.CheckDenied(t); err != nil {
		return Permit{}, err
	}
	if entry, ok := firstMatch(p.private, t); ok {
		return Permit{Basis: ByPrivateEntry, Rule: entry.String()}, nil
	}
	byEntry := ByEntry
	if p.publicOnly {
		byEntry = ByMode
	}
	if entry, ok := firstMatch(p.allowed, t); ok {
		return Permit{Basis: byEntry, Rule: entry.String()}, nil
	}
	lapsed := false
	for _, host := range p.timed {
		if host.matches(t) {
			if time.Now().Before(host.until) {
				return Permit{Basis: byEntry, Rule: host.rule()}, nil
			}
			lapsed = true
		}
	}
	switch {
	case t.Name == "" && p.IsDirect() && layout.StandIns().Contains(t.Addr):
		return Permit{}, Deny("this address stands for no name any more: look the name up again")
	case p.IsDirect() || p.public && t.Name != "":
		return Permit{Basis: ByMode, Rule: "public"}, nil
	case slices.ContainsFunc(p.requests, func(rule requestRule) bool { return rule.appliesTo(t) }):
		return Permit{Basis: ByRequest, Rule: "request rules"}, nil
	case lapsed:
		return Permit{}, unlisted("the time for which it was allowed has passed")
	case slices.ContainsFunc(p.entries(), func(entry pattern) bool { return entry.matchesHost(t) }):
		return Permit{}, unlisted("port %d of this host is not in the allow-list", t.Port)
	case t.Name == "":
		return Permit{}, Deny("an address dialled without a name needs its own entry in the allow-list")
	}
	return Permit{}, unlisted("not in the allow-list")
}

// entries returns every host of which something is, or was for a time, allowed.
func (p *Policy) entries() []pattern {
	entries := slices.Concat(p.allowed, p.private)
	for _, host := range p.timed {
		entries = append(entries, host.pattern)
	}
	for _, rule := range p.requests {
		entries = append(entries, rule.hosts()...)
	}
	return entries
}

// Intercepts reports whether p has a secret, a header rule or a request rule.
func (p *Policy) Intercepts() bool {
	return len(p.secrets)+len(p.headers) > 0 || len(p.requests) > 0 && !p.public
}

// DeniesHosts reports whether CheckDenied can fail.
func (p *Policy) DeniesHosts() bool { return len(p.denied) > 0 }

// CheckDenied returns a *Denial if the denied hosts have t, or one of its addresses.
func (p *Policy) CheckDenied(t Target, addrs ...netip.Addr) error {
	for _, entry := range p.denied {
		if entry.matchesAllOf(t) || slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
			return entry.matchesAllOf(Target{Addr: netclass.Canonical(addr), Port: t.Port})
		}) {
			return Deny("%s is in the deny-list", entry)
		}
	}
	return nil
}

// Patience returns how long a connection to t, which is unlisted, waits for an approver. It is zero if none is asked.
func (p *Policy) Patience(t Target) time.Duration {
	if p.CheckAskable(t) != nil {
		return 0
	}
	return p.patience
}

// CheckAskable returns a *Denial if t, which is unlisted, is not to be put to an approver.
func (p *Policy) CheckAskable(t Target) error {
	switch {
	case slices.ContainsFunc(p.unasked, func(entry pattern) bool { return entry.matchesAllOf(t) }):
		return Deny("the policy says not to ask about this host")
	case !isPublicName(t.Name):
		return Deny("an approval opens only names of the internet")
	}
	return nil
}

func isLoopbackName(name string) bool {
	return name == layout.LoopbackName || strings.HasSuffix("."+name, ".localhost")
}

// isPublicName reports whether name is valid in a host list, and could exist in public DNS.
func isPublicName(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	return dot >= 0 && !strings.Contains(name, "_") &&
		!slices.Contains([]string{"localhost", "localdomain", "local", "internal", "arpa", "invalid"}, name[dot+1:])
}
