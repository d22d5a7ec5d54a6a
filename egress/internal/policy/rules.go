package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// rules are a policy's EgressRules.
type rules struct {
	denied, unasked, private []pattern
	timed                    []timedHost
	requests                 []requestRule
	patience                 time.Duration // zero if nobody is asked
	publicOnly               bool
}

type timedHost struct {
	pattern
	until time.Time
}

func (h timedHost) rule() string {
	return fmt.Sprintf("%s until %s", h.pattern, h.until.Format(time.RFC3339))
}

func parseRules(spec *eipv1.EgressRules, bounds Bounds) (r rules, err error) {
	anyHost := func(pattern) error { return nil }
	if r.denied, err = parsePatterns("denied_hosts", spec.GetDeniedHosts(), anyHost); err != nil {
		return r, err
	}
	if r.unasked, err = parsePatterns("unasked_hosts", spec.GetUnaskedHosts(), anyHost); err != nil {
		return r, err
	}
	if r.private, err = parsePatterns("private_hosts", spec.GetPrivateHosts(), bounds.checkPrivateEntry); err != nil {
		return r, err
	}
	if r.timed, err = parseEach("timed_hosts", spec.GetTimedHosts(), bounds.parseTimedHost); err != nil {
		return r, err
	}
	r.requests, err = parseEach("requests", spec.GetRequests(), parseRequestRule)
	r.publicOnly = spec.GetPublicOnly()
	r.patience = time.Duration(spec.GetAskMs()) * time.Millisecond
	return r, err
}

func (b Bounds) checkEntry(entry pattern) error {
	if entry.Name != "" || entry.span.IsValid() { // a range's addresses are checked as they are dialled
		return nil
	}
	if err := b.Check(entry.Addr); err != nil {
		return fmt.Errorf("cannot be allowed: %w", err)
	}
	return nil
}

func (b Bounds) checkPrivateEntry(entry pattern) error {
	switch {
	case !b.PrivateHosts:
		return errors.New("needs a daemon that was started with A13N_ENVD_EGRESS_PRIVATE_HOSTS=true")
	case isLoopbackName(entry.Name):
		return errors.New("is a name of loopback, which is no private host")
	case entry.Name == "" && !isPrivateHost(entry.Addr):
		return errors.New("is a loopback, link-local, multicast or cloud metadata address, which is no private host")
	}
	return nil
}

func (b Bounds) parseTimedHost(spec *eipv1.TimedHost) (timedHost, error) {
	if !spec.GetUntil().IsValid() {
		return timedHost{}, errors.New("has no valid until")
	}
	host, err := parsePattern(spec.GetHost())
	if err != nil {
		return timedHost{}, err
	}
	return timedHost{host, spec.GetUntil().AsTime()}, b.checkEntry(host)
}

// NextLapse returns when the first of the timed hosts that are allowed now will no longer be.
func (p *Policy) NextLapse(now time.Time) (first time.Time, ok bool) {
	for _, host := range p.timed {
		if host.until.After(now) && (!ok || host.until.Before(first)) {
			first, ok = host.until, true
		}
	}
	return first, ok
}

// status returns nil if the rules say nothing.
func (r *rules) status() *eipv1.EgressRules {
	status := &eipv1.EgressRules{
		DeniedHosts: texts(r.denied), UnaskedHosts: texts(r.unasked), PrivateHosts: texts(r.private), AskMs: uint64(r.patience.Milliseconds()),
		PublicOnly: r.publicOnly,
	}
	for _, host := range r.timed {
		if time.Now().Before(host.until) {
			status.TimedHosts = append(status.TimedHosts, &eipv1.TimedHost{Host: host.String(), Until: timestamppb.New(host.until)})
		}
	}
	for _, rule := range r.requests {
		status.Requests = append(status.Requests, &eipv1.RequestRule{Methods: slices.Clone(rule.methods), Host: rule.host.String(), Path: rule.path.text})
	}
	if proto.Size(status) == 0 {
		return nil
	}
	return status
}
