package egress

import (
	"fmt"
	"sync/atomic"

	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Network is one Session's policy and CA. Its gateway gets copies, and has no say in either.
type Network struct {
	service   *Service
	authority *ca.Authority
	policy    atomic.Pointer[policy.Policy]
}

// NewNetwork returns one whose policy is spec, or invalid_params.
func (s *Service) NewNetwork(spec *eipv1.EgressPolicy) (*Network, error) {
	first, err := policy.New(spec, s.bounds())
	if err != nil {
		return nil, err
	}
	authority, err := ca.New()
	if err != nil {
		return nil, fmt.Errorf("egress: make the Session's CA: %w", err)
	}
	n := &Network{service: s, authority: authority}
	n.policy.Store(first)
	return n, nil
}

// Status describes the current policy, without the values of its secrets.
func (n *Network) Status() *eipv1.EgressStatus { return n.policy.Load().Status() }

// Setup returns all that the Session's gateway needs. It must not be called during an Update.
func (n *Network) Setup() (*gatewaypb.Setup, error) {
	key, err := n.authority.Key()
	if err != nil {
		return nil, err
	}
	return &gatewaypb.Setup{Policy: n.policy.Load().Export(), Certificate: n.authority.DER(), Key: key, Settings: n.service.settings()}, nil
}

// Update changes the policy, unless params are invalid or enforce fails. Calls must not overlap.
func (n *Network) Update(params *eipv1.EgressUpdateParams, enforce func(*gatewaypb.Policy) error) (*eipv1.EgressStatus, error) {
	next, err := n.policy.Load().Update(params)
	if err != nil {
		return nil, err
	}
	if err := enforce(next.Export()); err != nil {
		return nil, err
	}
	n.policy.Store(next)
	return next.Status(), nil
}
