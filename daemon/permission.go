package daemon

import (
	"fmt"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

// decide applies the operator's permission rules to the call.
func (call *Call) decide() permission.Decision {
	rules := &call.connection.device.options.Permissions
	allow := permission.Decision{Verdict: permission.Allow}
	if call.connection.forApprovers {
		if _, greets := call.params.(*eipv1.InitializeParams); greets || permission.IsForApprovers(call.method) {
			return allow
		}
		return permission.Decision{Verdict: permission.Deny, Rule: "approvers only approve"}
	}
	if call.isBarredFrom(call.tenancy) || call.isBarredFrom(call.wantedPrimary()) {
		return permission.Decision{Verdict: permission.Deny, Rule: "the paths of another principal"}
	}
	// Whoever has a Session's ID may describe it, so finding it by that ID reveals nothing more.
	if find, _ := call.params.(*eipv1.SessionFindParams); find.GetSessionId() != "" {
		return allow
	}
	return rules.Decide(call.method, string(call.principal))
}

// isBarredFrom reports whether another principal opened t while the rules grant paths by principal. t then has that principal's paths.
// t may be nil.
func (call *Call) isBarredFrom(t *tenancy) bool {
	return t != nil && t.opener != call.principal && call.connection.device.options.Permissions.HasPaths()
}

// wantedPrimary returns the Session that session.as_user names, and otherwise nil.
func (call *Call) wantedPrimary() *tenancy {
	params, ok := call.params.(*eipv1.SessionAsUserParams)
	if !ok {
		return nil
	}
	t, _ := call.connection.device.lookUp(params.GetName(), "") // the call itself reports that there is none
	return t
}

// authorize refuses a call that the operator's rules forbid, or that could not be recorded.
func (call *Call) authorize() error {
	decision := call.decide()
	switch decision.Verdict {
	case permission.Deny:
		if e := call.entry; e != nil {
			e.Result, e.Outcome = audit.Denied, audit.Refused(decision.Rule)
		}
		return wire.Errorf(eipv1.ErrorType_DENIED, "%s is denied by the daemon's permission rule %q", permission.NameOf(call.method), decision.Rule)
	case permission.Ask:
		call.askedBy = decision.Rule
	}
	return call.reserveRecord()
}

// boundaryOf returns the Device's own Boundary. If the rules name any paths, it has only those that they give principal.
func (d *Device) boundaryOf(principal audit.Principal, network eipv1.EgressMode_Enum) session.Boundary {
	own := d.supervisor.Boundary(network)
	if rules := &d.options.Permissions; rules.HasPaths() {
		return own.WithGrants(rules.Grants(string(principal)))
	}
	return own
}

// checkPathRules refuses a path rule whose grant the Device's containment does not allow.
func (d *Device) checkPathRules() error {
	for _, rule := range d.options.Permissions.List {
		if rule.Grant == nil {
			continue
		}
		asked := &eipv1.Sandbox{Mode: &eipv1.Sandbox_Restricted{Restricted: &eipv1.RestrictedSandbox{Grants: []*eipv1.Grant{rule.Grant}}}}
		if _, err := d.supervisor.Narrow(d.supervisor.Boundary(eipv1.EgressMode_INHERIT), asked); err != nil {
			return fmt.Errorf("the permission rule for %q cannot be enforced: %s", rule.Grant.GetPath(), wire.AsError(err).GetMessage())
		}
	}
	return nil
}
