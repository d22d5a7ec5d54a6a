// Package policy decides where a Session may go and which secrets go with it.
// It does no I/O, and a Policy never changes: an update makes a new one.
package policy

import (
	"errors"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Policy is one revision of a Session's rules.
type Policy struct {
	revision uint64
	bounds   Bounds
	public   bool
	allowed  []pattern
	secrets  []Secret // sorted by Env
	retired  []string // placeholders of removed secrets, oldest first
	headers  []headerRule
	rules
	// source is what the hosts, the rules and the headers were parsed from.
	source struct {
		destinations *eipv1.EgressDestinations
		rules        *eipv1.EgressRules
		headers      *eipv1.HeaderRules
	}
}

// New returns the first revision, or invalid_params.
func New(spec *eipv1.EgressPolicy, bounds Bounds) (*Policy, error) {
	if spec.GetDestinations() == nil {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "egress: destinations is required")
	}
	empty := Policy{bounds: bounds}
	return empty.Update(&eipv1.EgressUpdateParams{Destinations: spec.Destinations, SetSecrets: spec.Secrets, ExtraRules: spec.ExtraRules})
}

// Update returns the next revision, or conflict or invalid_params.
func (p *Policy) Update(params *eipv1.EgressUpdateParams) (*Policy, error) {
	if params.ExpectedRevision != p.revision {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the egress policy is at revision %d, not %d", p.revision, params.ExpectedRevision)
	}
	next := *p
	next.revision++
	err := next.setDestinations(params.Destinations)
	if err == nil && params.ExtraRules != nil {
		next.source.rules = proto.CloneOf(params.ExtraRules)
		next.rules, err = parseRules(params.ExtraRules, p.bounds)
	}
	if err == nil && params.HeaderRules != nil {
		next.source.headers = proto.CloneOf(params.HeaderRules)
		next.headers, err = parseEach("header_rules", params.HeaderRules.GetHeaders(), parseHeaderRule)
	}
	if err == nil {
		err = next.changeSecrets(params.SetSecrets, params.RemoveSecrets)
	}
	if err == nil {
		err = next.checkBindings()
	}
	if err != nil {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "egress: %v", err)
	}
	return &next, nil
}

func (p *Policy) setDestinations(destinations *eipv1.EgressDestinations) (err error) {
	if destinations == nil {
		return nil
	}
	if destinations.Mode == nil {
		return errors.New("destinations needs a mode: public or allowlist")
	}
	p.source.destinations = proto.CloneOf(destinations)
	_, p.public = destinations.Mode.(*eipv1.EgressDestinations_Public)
	p.allowed, err = parsePatterns("hosts", destinations.GetAllowlist().GetHosts(), p.bounds.checkEntry)
	return err
}

// Status describes p without the values of its secrets.
func (p *Policy) Status() *eipv1.EgressStatus {
	status := &eipv1.EgressStatus{Revision: p.revision, Destinations: &eipv1.EgressDestinations{}, ExtraRules: p.status()}
	if p.public {
		status.Destinations.Mode = &eipv1.EgressDestinations_Public{Public: &eipv1.PublicDestinations{}}
	} else {
		status.Destinations.Mode = &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: texts(p.allowed)}}
	}
	for _, s := range p.secrets {
		status.Secrets = append(status.Secrets, &eipv1.EgressSecretStatus{Env: s.Env, Sentinel: s.Placeholder, InjectHosts: texts(s.hosts)})
	}
	return status
}
