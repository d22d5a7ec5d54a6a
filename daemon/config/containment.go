package config

import (
	"errors"
	"fmt"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// containment holds the settings that bound what Sessions can reach, until they are settled.
type containment struct {
	egressEnabled bool
	egressMode    eipv1.EgressMode_Enum
	restricted    bool
	grants        []*eipv1.Grant
	fullDiskRead  bool
}

func (d *draft) containmentSettings() table {
	sessions, flag := &d.Daemon.Sessions, boolean()
	d.egressMode = eipv1.EgressMode_INHERIT
	return table{
		{key: "egress.enabled", variable: "EGRESS_ENABLED", flag: "egress-enabled", bind: flag.to(&d.egressEnabled),
			help: "Confines every Session, and lets each have a network policy"},
		{key: "egress.mode", variable: "EGRESS_MODE", flag: "egress-mode", help: "The network of every Session: the daemon's, none, or by its policy",
			bind: named([]string{"inherit", "deny", "controlled"}, eipv1.EgressMode_INHERIT, eipv1.EgressMode_DENY, eipv1.EgressMode_CONTROLLED).to(&d.egressMode)},
		{key: "egress.reach", variable: "EGRESS_REACH", help: "What a public policy allows: public names, public addresses too, or all that the daemon reaches",
			bind: named([]string{"names", "public", "open"}, egress.ReachNames, egress.ReachPublic, egress.ReachOpen).to(&sessions.Egress.Gateway.Reach)},
		{key: "egress.private_ranges", variable: "EGRESS_PRIVATE_RANGES", bind: ranges().to(&sessions.Egress.Gateway.PrivateRanges),
			help: "Private and loopback ranges that a policy may reach"},
		{key: "egress.private_hosts", variable: "EGRESS_PRIVATE_HOSTS", bind: flag.to(&sessions.Egress.Gateway.PrivateHosts),
			help: "Lets a policy name hosts whose addresses are private"},
		{key: "egress.intercept_all", variable: "EGRESS_INTERCEPT_ALL", bind: flag.to(&sessions.Egress.Gateway.InterceptAll),
			help: "Intercepts TLS to every host, not only those with a secret"},
		{key: "sandbox.mode", bind: named([]string{"disabled", "restricted"}, false, true).to(&d.restricted),
			help: "Restricted Sessions see only the grants and the system's own files"},
		{key: "sandbox.grants", bind: list(message[eipv1.Grant]()).to(&d.grants), help: "The directories of a restricted sandbox"},
		{key: "sandbox.full_disk_read", bind: flag.to(&d.fullDiskRead), help: "Only false is available; see confinement"},
		{key: "confinement", bind: message[eipv1.Confinement]().to(&sessions.Confinement), help: "Mounts, overlays and limits for every Session"},
	}
}

// message is a value whose shape the schema defines.
func message[T any, M interface {
	*T
	proto.Message
}]() form[M] {
	return form[M]{placeholder: "{…}", parse: func(in input) (M, error) {
		m := M(new(T))
		return m, wire.UnmarshalJSON([]byte(in.text), wire.Newest, m)
	}}
}

func ranges() form[[]netip.Prefix] {
	one := form[netip.Prefix]{placeholder: "CIDR", parse: func(in input) (netip.Prefix, error) {
		if address, err := netip.ParseAddr(in.word()); err == nil {
			return address.Prefix(address.BitLen())
		}
		prefix, err := netip.ParsePrefix(in.word())
		if err != nil {
			return prefix, errors.New("must be a range such as 10.0.0.0/8, or one address")
		}
		return prefix.Masked(), nil
	}}
	return words(one)
}

// reconcileEgress treats egress.enabled and egress.mode as two spellings of
// one choice: within the layer just applied they must agree, and either one
// overrides what weaker layers said with the other.
func (d *draft) reconcileEgress(l layer) error {
	enabled, mode := d.table.of(&d.egressEnabled), d.table.of(&d.egressMode)
	switch hasEnabled, hasMode := l.sets(enabled), l.sets(mode); {
	case hasEnabled && hasMode:
		if d.egressEnabled == (d.egressMode == eipv1.EgressMode_INHERIT) {
			return fmt.Errorf("%s contradicts %s: keep one of them", enabled.origin, mode.origin)
		}
	case hasEnabled:
		mode.reset()
	case hasMode:
		enabled.reset()
	}
	return nil
}

func (d *draft) settleContainment() error {
	sessions := &d.Daemon.Sessions
	if d.egressMode != eipv1.EgressMode_INHERIT {
		sessions.Egress.Mode = d.egressMode
	} else if d.egressEnabled {
		sessions.Egress.Mode, sessions.Egress.Optional = eipv1.EgressMode_CONTROLLED, true
	}
	switch {
	case d.restricted && sessions.Confinement.GetReadOnlyRoot():
		return fmt.Errorf("%s contradicts read_only_root in %s: keep one of them", d.table.of(&d.restricted).origin, d.table.of(&sessions.Confinement).origin)
	case !d.restricted && sessions.Confinement.GetIsolateSockets() && !sessions.Confinement.GetReadOnlyRoot():
		return fmt.Errorf("%s: isolate_sockets cannot hold in a writable root: add read_only_root, or set sandbox.mode to restricted", d.table.of(&sessions.Confinement).origin)
	case d.restricted:
		sessions.Restricted = &eipv1.RestrictedSandbox{Grants: d.grants}
	case len(d.grants) > 0:
		return fmt.Errorf("%s: would restrict nothing, since sandbox.mode is disabled", d.table.of(&d.grants).origin)
	}
	return nil
}
