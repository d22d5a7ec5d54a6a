package daemon

import (
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// features are the optional parts that a Device or a Session has.
type features struct{ commands, discovery, monitoring, anyUser, egress, history bool }

func (d *Device) features(dialect wire.Dialect) features {
	return features{
		commands:   d.options.Sessions.Commands.Enabled(),
		discovery:  d.options.DirectoryDiscovery,
		monitoring: d.sampler != nil,
		history:    d.options.Sessions.History.Directory != "",
		anyUser:    d.options.Sessions.Execution.AnyUser,
		// Some clients of early 0.1 know no egress method.
		egress: d.options.Sessions.Egress.Mode == eipv1.EgressMode_CONTROLLED && dialect.Version != eipv1.Version_EARLY_0_1,
	}
}

func (t terms) features() features {
	return features{commands: t.commands, egress: t.boundary.Network == eipv1.EgressMode_CONTROLLED, history: t.history}
}

// lack says why a feature is missing, or is empty if it is there.
func (f features) lack(feature eipv1.Feature_Enum) string {
	switch {
	case feature == eipv1.Feature_COMMANDS && !f.commands:
		return "commands are off, by the Session's choice or for want of A13N_ENVD_FULL_CONTROL=true"
	case feature == eipv1.Feature_MONITORING && !f.monitoring:
		return "monitoring is off in the daemon's configuration"
	case feature == eipv1.Feature_EGRESS && !f.egress:
		return "the Session has no egress policy"
	case feature == eipv1.Feature_DISCOVERY && !f.discovery:
		return "A13N_ENVD_DIRECTORY_DISCOVERY is false"
	case feature == eipv1.Feature_ANY_USER && !f.anyUser:
		return "Hosts may choose no account, for want of A13N_ENVD_ALLOW_ANY_USER=true"
	case feature == eipv1.Feature_HISTORY && !f.history:
		return "the daemon keeps no history, for want of A13N_ENVD_HISTORY_DIR, or the Session is restricted"
	default:
		return ""
	}
}

func (f features) check(method *wire.Method) error {
	if why := f.lack(method.GetNeeds()); why != "" {
		return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "%s is not available: %s", method.GetName(), why)
	}
	return nil
}

// require checks the methods without which a Host wants no Session.
func (f features) require(names []string, dialect wire.Dialect) error {
	for _, name := range names {
		method, err := wire.LookupMethod(dialect, name)
		if err != nil || method.GetScope() != eipv1.Scope_SESSION {
			return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "Sessions here have no method %q", name)
		}
		if err := f.check(method); err != nil {
			return err
		}
	}
	return nil
}

// advertise returns, sorted, the available methods of the given scopes. Permission
// rules leave it alone: a client refuses an unlisted method by itself, so the
// Host would not learn the rule, nor the operator of the attempt.
func (d *Device) advertise(f features, dialect wire.Dialect, scopes ...eipv1.Scope_Enum) []string {
	var names []string
	for _, method := range wire.Methods() {
		listed := method.ListedIn(dialect) || d.options.AdvertiseUnlisted && method.In(dialect)
		if listed && f.lack(method.GetNeeds()) == "" && slices.Contains(scopes, method.GetScope()) {
			names = append(names, method.GetName())
		}
	}
	return names
}
