package apiserver

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/internal/fleet"
)

type headerRule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

// egressRequest is the part of a network that can be replaced later.
type egressRequest struct {
	AllowOut    []string                `json:"allowOut,omitempty"`
	DenyOut     []string                `json:"denyOut,omitempty"`
	Rules       map[string][]headerRule `json:"rules,omitempty"`
	DNSServers  []string                `json:"dnsServers,omitempty"`
	EgressProxy *jsontext.Value         `json:"egressProxy,omitzero"`
}

type networkRequest struct {
	egressRequest
	AllowPublicTraffic   *bool    `json:"allowPublicTraffic,omitzero"`
	ExposeLocalhostPorts *bool    `json:"exposeLocalhostPorts,omitzero"`
	MaskRequestHost      string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts           []uint16 `json:"httpsPorts,omitempty"`
}

// network takes allow_internet_access too, which may be nil.
func (e egressRequest) network(internet *bool) (n fleet.Network, _ error) {
	if len(e.DNSServers) > 0 {
		return n, errNotOffered("dnsServers")
	} else if e.EgressProxy != nil {
		return n, errNotOffered("egressProxy: only its operator can name a proxy")
	}
	n = fleet.Network{Allow: e.AllowOut, Deny: e.DenyOut}
	if isFalse(internet) && !slices.Contains(n.Deny, fleet.Everywhere) {
		n.Deny = append(n.Deny, fleet.Everywhere)
	}
	for _, host := range slices.Sorted(maps.Keys(e.Rules)) {
		for _, rule := range e.Rules[host] {
			for _, name := range slices.Sorted(maps.Keys(rule.Transform.Headers)) {
				n.Headers = append(n.Headers, fleet.Header{Host: host, Name: name, Value: rule.Transform.Headers[name]})
			}
		}
	}
	return n, nil
}

// describeNetwork has no header's value, which is a secret.
func describeNetwork(terms fleet.Terms) networkRequest {
	described := networkRequest{
		egressRequest:      egressRequest{AllowOut: terms.Network.Allow, DenyOut: terms.Network.Deny, Rules: map[string][]headerRule{}},
		AllowPublicTraffic: new(!terms.PrivatePorts), MaskRequestHost: terms.PortHost,
	}
	for _, header := range terms.Network.Headers {
		var rule headerRule
		rule.Transform.Headers = map[string]string{header.Name: "***"}
		described.Rules[header.Host] = append(described.Rules[header.Host], rule)
	}
	return described
}

func (x *exchange) updateNetwork(m *fleet.Member) error {
	var asked struct {
		egressRequest
		Internet *bool `json:"allow_internet_access"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	network, err := asked.network(asked.Internet)
	if err != nil {
		return err
	}
	x.line.Target = network.String()
	if err := m.SetNetwork(x.r.Context(), network); err != nil {
		return err
	}
	return x.noContent()
}
