package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/netpolicy"
)

// An Amendment changes the network of a sandbox that exists. Allow and Deny have hosts and sets.
type Amendment struct {
	Allow []string
	// For, unless it is zero, is how long Allow lasts.
	For          time.Duration
	Requests     []netpolicy.RequestRule
	PrivateHosts []string
	// Secrets are read now. One that the sandbox has keeps its hosts too.
	Secrets []Secret
	// Deny is applied first.
	Deny []string
	// Forget takes entries out of the allowed hosts, and denies nothing.
	Forget []string
	// Unasked are added to the hosts that nobody is asked about, and AskMs, unless it is nil, replaces the sandbox's. Both are for a listed network.
	Unasked []string
	AskMs   *uint64
	// MayRestart accepts the cost of a [RestartError].
	MayRestart bool
}

// settle returns a with each host in its canonical spelling, or says what is wrong with one.
func (a Amendment) settle() (Amendment, error) {
	a.Secrets = slices.Clone(a.Secrets)
	lists := []*[]string{&a.Allow, &a.PrivateHosts, &a.Deny, &a.Unasked}
	for i := range a.Secrets {
		lists = append(lists, &a.Secrets[i].Hosts)
	}
	for _, list := range lists {
		*list = slices.Clone(*list)
		for i, entry := range *list {
			(*list)[i] = netpolicy.Canonical(entry)
			if err := cmp.Or(netpolicy.CheckNotLoopback(entry), netpolicy.CheckHost((*list)[i])); err != nil {
				return a, err
			}
		}
	}
	if a.For != 0 && (slices.ContainsFunc(a.Allow, netpolicy.IsSet) || len(a.Requests)+len(a.PrivateHosts)+len(a.Secrets) > 0) {
		return a, errors.New("only a host can be allowed for a time, and not a set, a request rule, a private host or a secret: deny those when you are done")
	}
	return a, (&netpolicy.Request{Secrets: a.Secrets, Rules: netpolicy.Rules{Requests: a.Requests, PrivateHosts: a.PrivateHosts}}).Check()
}

// narrowing returns the part of a that lets nothing through which s does not.
func (a Amendment) narrowing(s Spec, now time.Time) Amendment {
	part, whole := Amendment{Deny: a.Deny, Forget: a.Forget, For: a.For}, s.request().WholeHosts()
	isDenied := func(host string) bool {
		return slices.ContainsFunc(netpolicy.Expand(s.DeniedHosts...), func(denied string) bool { return lifts(host, denied) })
	}
	for _, host := range a.Allow {
		outlasts := func(old netpolicy.TimedHost) bool { return old.Host == host && old.Until.After(now.Add(a.For)) }
		if a.For != 0 && !isDenied(host) && (netpolicy.Covered(whole, host) || slices.ContainsFunc(s.TimedHosts, outlasts)) {
			part.Allow = append(part.Allow, host)
		}
	}
	for _, rule := range a.Requests {
		if !isDenied(rule.Host) && netpolicy.Covered(whole, rule.Host) {
			part.Requests = append(part.Requests, rule)
		}
	}
	return part
}

// amendedBy applies a settled Amendment. It changes nothing that s shares.
func (s Spec) amendedBy(a Amendment, now time.Time) (Spec, error) {
	s.AllowHosts, s.PrivateHosts, s.DeniedHosts = slices.Clone(s.AllowHosts), slices.Clone(s.PrivateHosts), slices.Clone(s.DeniedHosts)
	s.TimedHosts, s.Requests, s.Secrets = slices.Clone(s.TimedHosts), slices.Clone(s.Requests), slices.Clone(s.Secrets)
	for _, entry := range a.Deny {
		s.deny(entry)
	}
	s.AllowHosts = slices.DeleteFunc(s.AllowHosts, func(entry string) bool { return slices.Contains(a.Forget, entry) })
	if len(a.Secrets) > 0 && s.IsOpen() {
		return s, errors.New("a sandbox with an open network takes no secret: make one with --network public")
	}
	opened := slices.Concat(a.Allow, a.PrivateHosts)
	for _, secret := range a.Secrets {
		opened = append(opened, secret.Hosts...)
		if i := slices.IndexFunc(s.Secrets, func(old Secret) bool { return old.Name == secret.Name }); i >= 0 {
			s.Secrets[i].Hosts = netpolicy.Distinct(s.Secrets[i].Hosts, secret.Hosts)
		} else {
			s.Secrets = append(s.Secrets, secret)
		}
	}
	if !s.IsOpen() {
		s.PrivateHosts = netpolicy.Distinct(s.PrivateHosts, a.PrivateHosts)
	}
	for _, entry := range a.Allow {
		if err := s.allow(entry, a.For, now); err != nil {
			return s, err
		}
	}
	for _, rule := range a.Requests {
		if opened = append(opened, rule.Host); !slices.Contains(s.Requests, rule) {
			s.Requests = append(s.Requests, rule)
		}
		if err := s.request().CheckRestricts(rule); err != nil && s.ReachesAll() {
			return s, fmt.Errorf("%w: request rules take a sandbox that was made with a list of hosts, or with no network", err)
		} else if err != nil {
			return s, fmt.Errorf("%w: deny the entry that allows them, and then allow the rule", err)
		}
	}
	for _, entry := range opened {
		if err := s.liftDenial(entry); err != nil {
			return s, err
		}
	}
	if len(opened) > 0 && s.Network == NetworkNone {
		s.Network = NetworkListed
	}
	if s.Network == NetworkListed {
		s.UnaskedHosts, s.AskMs = netpolicy.Distinct(s.UnaskedHosts, a.Unasked), *cmp.Or(a.AskMs, &s.AskMs)
	}
	return s, s.request().CheckSize()
}

func (s *Spec) deny(entry string) {
	hosts := netpolicy.Expand(entry)
	isCovered := func(other string) bool {
		return other == entry || netpolicy.Covered(hosts, netpolicy.Canonical(other))
	}
	s.AllowHosts, s.PrivateHosts = slices.DeleteFunc(s.AllowHosts, isCovered), slices.DeleteFunc(s.PrivateHosts, isCovered)
	s.TimedHosts = slices.DeleteFunc(s.TimedHosts, func(timed netpolicy.TimedHost) bool { return isCovered(timed.Host) })
	s.Requests = slices.DeleteFunc(s.Requests, func(rule netpolicy.RequestRule) bool { return isCovered(rule.Host) })
	s.DeniedHosts = netpolicy.Distinct(s.DeniedHosts, []string{entry})
}

func (s *Spec) allow(entry string, period time.Duration, now time.Time) error {
	address, _ := netip.ParseAddr(netpolicy.NameOf(entry))
	if address.IsPrivate() && !s.IsOpen() && !slices.ContainsFunc(s.PrivateRanges, func(opened netip.Prefix) bool { return opened.Contains(address) }) {
		return fmt.Errorf("%s is a private address, which takes --allow-private-host", address)
	}
	s.TimedHosts = slices.DeleteFunc(s.TimedHosts, func(timed netpolicy.TimedHost) bool { return timed.Host == entry })
	if period == 0 {
		if !s.ReachesAll() {
			s.AllowHosts = netpolicy.Distinct(s.AllowHosts, []string{entry})
		}
		return nil
	}
	s.AllowHosts = slices.DeleteFunc(s.AllowHosts, func(listed string) bool { return netpolicy.Canonical(listed) == entry })
	if s.ReachesAll() || netpolicy.Covered(slices.Concat(s.request().WholeHosts(), s.PrivateHosts), entry) {
		return fmt.Errorf("%s cannot be allowed for a time, since the rest of the network would still allow it afterwards", entry)
	}
	// Its denial is lifted for good, and these would then apply again.
	lasting := s.request().WholeHosts()
	for _, rule := range slices.Concat(s.Requests, netpolicy.RulesOf(s.AllowHosts...)) {
		lasting = append(lasting, rule.Host)
	}
	for _, host := range lasting {
		if netpolicy.Covered(netpolicy.Expand(s.DeniedHosts...), host) && netpolicy.Covered([]string{netpolicy.NameOf(entry)}, host) {
			return fmt.Errorf("%s cannot be allowed for a time, since a set, a rule or a secret would reach %s again afterwards", entry, host)
		}
	}
	s.TimedHosts = append(s.TimedHosts, netpolicy.TimedHost{Host: entry, Until: now.Add(period).UTC()})
	return nil
}

// lifts reports whether allowing host takes a denial back. Allowing *.name leaves a name below it denied.
func lifts(host, denied string) bool {
	return netpolicy.NameOf(host) == netpolicy.NameOf(denied) && netpolicy.Covered([]string{host}, denied)
}

// liftDenial fails if entry would still be denied.
func (s *Spec) liftDenial(entry string) error {
	hosts := netpolicy.Expand(entry)
	isLifted := func(denied string) bool {
		return slices.ContainsFunc(hosts, func(host string) bool { return lifts(host, denied) })
	}
	var kept []string
	for _, denied := range s.DeniedHosts {
		if members := netpolicy.Expand(denied); slices.ContainsFunc(members, isLifted) {
			kept = append(kept, slices.DeleteFunc(members, isLifted)...)
		} else {
			kept = append(kept, denied)
		}
	}
	s.DeniedHosts = netpolicy.Distinct(kept)
	for _, denied := range s.DeniedHosts {
		if slices.ContainsFunc(hosts, func(host string) bool { return netpolicy.Covered(netpolicy.Expand(denied), host) }) {
			return fmt.Errorf("%s would stay denied, since %s is: allow that, and deny less", entry, denied)
		}
	}
	return nil
}
