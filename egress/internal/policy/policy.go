// Package policy decides where a Session may go and which secrets go with it.
// It does no I/O, and a Policy never changes: an update makes a new one.
package policy

import (
	"errors"
	"fmt"
	"slices"

	"a13n-sandbox/egress/internal/layout"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Denial is a refusal by rule, as opposed to a failure on the way.
type Denial struct{ Reason string }

func (d *Denial) Error() string { return d.Reason }

// Deny returns a *Denial.
func Deny(format string, args ...any) error { return &Denial{fmt.Sprintf(format, args...)} }

// A Policy is one revision of a Session's rules.
type Policy struct {
	revision uint64
	bounds   Bounds
	public   bool
	allowed  []pattern
	secrets  []Secret // sorted by Env
	retired  []string // placeholders of removed secrets, oldest first
}

// New returns the first revision, or invalid_params.
func New(spec *eipv1.EgressPolicy, bounds Bounds) (*Policy, error) {
	if spec.GetDestinations() == nil {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "egress: destinations is required")
	}
	if spec.GetExtraRules() != nil {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "egress: extra_rules is not supported")
	}
	empty := Policy{bounds: bounds}
	return empty.Update(&eipv1.EgressUpdateParams{Destinations: spec.Destinations, SetSecrets: spec.Secrets})
}

// Update returns the next revision, or conflict or invalid_params.
func (p *Policy) Update(params *eipv1.EgressUpdateParams) (*Policy, error) {
	if params.ExpectedRevision != p.revision {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the egress policy is at revision %d, not %d", p.revision, params.ExpectedRevision)
	}
	if params.GetExtraRules() != nil {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "egress: extra_rules is not supported")
	}
	next := *p
	next.revision++
	err := next.setDestinations(params.Destinations)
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
	_, p.public = destinations.Mode.(*eipv1.EgressDestinations_Public)
	p.allowed, err = parsePatterns("hosts", destinations.GetAllowlist().GetHosts(), func(entry pattern) error {
		if entry.Name != "" {
			return nil
		}
		if err := p.bounds.Check(entry.Addr); err != nil {
			return fmt.Errorf("cannot be allowed: %w", err)
		}
		return nil
	})
	return err
}

// PublicRule is the rule that allows what no entry names.
const PublicRule = "public"

// IsDirect reports whether any address within the Bounds may be dialled without a name.
func (p *Policy) IsDirect() bool { return p.public && p.bounds.Reach != ReachNames }

// Decide returns the rule that allows t, or a *Denial. Its addresses are still to be checked against the Bounds.
func (p *Policy) Decide(t Target) (rule string, err error) {
	if i := slices.IndexFunc(p.allowed, func(entry pattern) bool { return entry.matches(t) }); i >= 0 {
		return p.allowed[i].String(), nil
	}
	switch {
	case slices.ContainsFunc(p.allowed, func(entry pattern) bool { return entry.matchesHost(t) }):
		return "", Deny("port %d of this host is not in the allow-list", t.Port)
	case t.Name == "" && p.IsDirect() && layout.StandIns().Contains(t.Addr):
		return "", Deny("this address stands for no name any more: look the name up again")
	case t.Name == "" && !p.IsDirect():
		return "", Deny("an address dialled without a name needs its own entry in the allow-list")
	case p.public:
		return PublicRule, nil
	}
	return "", Deny("not in the allow-list")
}

// Status describes p without the values of its secrets.
func (p *Policy) Status() *eipv1.EgressStatus {
	status := &eipv1.EgressStatus{Revision: p.revision, Destinations: &eipv1.EgressDestinations{}}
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
