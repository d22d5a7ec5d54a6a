package policy

import (
	"a13n-sandbox/egress/gatewaypb"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Export returns p for Import, with the values of its secrets. The caller must not change it.
func (p *Policy) Export() *gatewaypb.Policy {
	exported := &gatewaypb.Policy{
		Rules:        &eipv1.EgressUpdateParams{Destinations: p.source.destinations, ExtraRules: p.source.rules, HeaderRules: p.source.headers},
		Placeholders: map[string]string{},
		Retired:      p.retired,
	}
	for _, s := range p.secrets {
		exported.Rules.SetSecrets = append(exported.Rules.SetSecrets, &eipv1.EgressSecret{Env: s.Env, Value: s.Value, InjectHosts: texts(s.hosts)})
		exported.Placeholders[s.Env] = s.Placeholder
	}
	return exported
}

// Import returns a Policy that decides as the exported one does. Its revision means nothing.
func Import(exported *gatewaypb.Policy, bounds Bounds) (*Policy, error) {
	empty := Policy{bounds: bounds}
	p, err := empty.Update(exported.GetRules())
	if err != nil {
		return nil, err
	}
	for i := range p.secrets {
		p.secrets[i].Placeholder = exported.GetPlaceholders()[p.secrets[i].Env]
	}
	p.retired = exported.GetRetired()
	return p, nil
}
