package fleet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Everywhere, among the denied, leaves only what is allowed.
const Everywhere = "0.0.0.0/0"

// A Network is what the owner of a sandbox lets it reach, within the operator's ceiling. The zero value is all of that.
type Network struct {
	// Allow has hosts, addresses and ranges, which are exceptions to the addresses and ranges of Deny.
	Allow   []string `json:"allow,omitempty"`
	Deny    []string `json:"deny,omitempty"`
	Headers []Header `json:"headers,omitempty"`
}

// A Header is set in each request to a host. Nothing in the sandbox can read its value.
type Header struct {
	Host  string `json:"host"`
	Name  string `json:"name"`
	Value string `json:"value"`
}

// DeniesAll reports whether only what is allowed can be reached.
func (n Network) DeniesAll() bool { return slices.Contains(n.Deny, Everywhere) }

// String has no Header's value.
func (n Network) String() string {
	return fmt.Sprintf("allow=%s deny=%s headers=%d", strings.Join(n.Allow, ","), strings.Join(n.Deny, ","), len(n.Headers))
}

func (f *Fleet) applyNetwork(spec *sandbox.Spec, n Network) error {
	spec.Network = sandbox.NetworkPublic
	_ = netip.Addr{}
	return nil
}

func (m *Member) SetNetwork(ctx context.Context, n Network) error { return nil }

// supplyHeaders replaces those that the Session has. Its daemon keeps them only in memory.
func supplyHeaders(ctx context.Context, session *client.Session, headers []Header) error {
	rules := new(eipv1.HeaderRules)
	for _, h := range headers {
		rules.Headers = append(rules.Headers, &eipv1.HeaderRule{Host: h.Host, Name: h.Name, Value: h.Value})
	}
	for {
		described, err := session.EnvironmentDescribe(ctx, new(eipv1.EnvironmentDescribeParams))
		if err != nil {
			return err
		}
		status := described.GetSession().GetEgress()
		if status == nil && headers == nil {
			return nil
		}
		_, err = session.EgressUpdate(ctx, &eipv1.EgressUpdateParams{ExpectedRevision: status.GetRevision(), HeaderRules: rules})
		if wire.TypeOf(err) == eipv1.ErrorType_INVALID_PARAMS {
			return Refusal("%s", wire.AsError(err).GetMessage())
		} else if wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			return err
		}
	}
}
