package daemon

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// networkMode returns the network that a Session gets unless it asks for another.
// The dialects from late 0.1 to 0.3 cannot express an optional policy, so for them it is required.
func (d *Device) networkMode(dialect wire.Dialect) eipv1.EgressMode_Enum {
	egress := d.options.Sessions.Egress
	if egress.Optional && (dialect.Version == eipv1.Version_EARLY_0_1 || dialect.HasOwnerEpochs()) {
		return eipv1.EgressMode_INHERIT
	}
	return cmp.Or(egress.Mode, eipv1.EgressMode_INHERIT)
}

// agreeNetwork decides a Session's network. A restricted Session can ask for no network on any Device.
func (d *Device) agreeNetwork(asked *eipv1.SessionConfiguration, dialect wire.Dialect, restricted bool) (eipv1.EgressMode_Enum, error) {
	egress, own, hasPolicy := d.options.Sessions.Egress, d.networkMode(dialect), asked.GetEgress() != nil
	mode := cmp.Or(asked.GetEgressMode(), own)
	if hasPolicy && dialect.Version == eipv1.Version_EARLY_0_1 {
		mode = eipv1.EgressMode_CONTROLLED // a policy is that dialect's only way to ask
	}
	const enable = "start the daemon with A13N_ENVD_EGRESS_ENABLED=true"
	refuse := func(kind eipv1.ErrorType_Enum, why string) (eipv1.EgressMode_Enum, error) {
		return 0, wire.Errorf(kind, "%s", why)
	}
	switch controlled := mode == eipv1.EgressMode_CONTROLLED; {
	case !egress.Enabled() && (controlled || mode == eipv1.EgressMode_DENY && !restricted):
		return refuse(eipv1.ErrorType_UNSUPPORTED, "this daemon does not control its Sessions' network: "+enable)
	case mode != own && own != eipv1.EgressMode_INHERIT && mode != eipv1.EgressMode_DENY:
		return refuse(eipv1.ErrorType_INVALID_PARAMS, "a Session may narrow the Device's egress mode, and never widen it")
	case controlled && !hasPolicy && egress.Optional && !dialect.HasOwnerEpochs():
		return refuse(eipv1.ErrorType_INVALID_PARAMS,
			"egress is enabled, and this EIP version cannot make that optional for a Session: send an egress policy, such as public destinations")
	case controlled && !hasPolicy:
		return refuse(eipv1.ErrorType_INVALID_PARAMS, "a Session whose egress mode is controlled needs an egress policy")
	case hasPolicy && !egress.Enabled():
		return refuse(eipv1.ErrorType_INVALID_PARAMS, "this Device's egress mode is inherit, which cannot enforce a policy: "+enable)
	case hasPolicy && !controlled:
		return refuse(eipv1.ErrorType_INVALID_PARAMS, "an egress policy needs the egress mode controlled")
	default:
		return mode, nil
	}
}

// Early 0.1 says allow_hosts where later dialects say destinations. Requests are
// put into the later form here, and answers into the earlier.

func destinationsOf(allowed *eipv1.AllowHosts) *eipv1.EgressDestinations {
	if allowed == nil {
		return &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Public{Public: new(eipv1.PublicDestinations)}}
	}
	return &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: allowed.GetHosts()}}}
}

func currentPolicy(policy *eipv1.EgressPolicy) *eipv1.EgressPolicy {
	if policy == nil || policy.GetDestinations() != nil {
		return policy
	}
	return &eipv1.EgressPolicy{Destinations: destinationsOf(policy.GetAllowHosts()), Secrets: policy.GetSecrets(), ExtraRules: policy.GetExtraRules()}
}

func (call *Call) updateEgress(ctx context.Context, update *eipv1.EgressUpdateParams) (*eipv1.EgressUpdateResult, error) {
	switch listed := update.GetAllowHosts() != nil; {
	case listed && update.GetUnrestricted():
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "allow_hosts and unrestricted exclude each other")
	case listed || update.GetUnrestricted():
		update.Destinations = destinationsOf(update.GetAllowHosts())
	}
	status, err := call.tenancy.UpdateEgress(ctx, update)
	return &eipv1.EgressUpdateResult{Egress: statusIn(status, call.dialect)}, err
}

func statusIn(status *eipv1.EgressStatus, dialect wire.Dialect) *eipv1.EgressStatus {
	if listed := status.GetDestinations().GetAllowlist(); listed != nil && dialect.Version == eipv1.Version_EARLY_0_1 {
		status = proto.CloneOf(status)
		status.AllowHosts = &eipv1.AllowHosts{Hosts: listed.GetHosts()}
	}
	return status
}
