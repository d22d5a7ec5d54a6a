package config

import (
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// oversightSettings say what Hosts may ask for, and where that is recorded.
func (d *draft) oversightSettings() table {
	rules := &d.Daemon.Permissions
	return table{
		{key: "permissions.mode", variable: "PERMISSIONS", flag: "permissions", help: "Which methods Hosts may call", fallback: "all; none if any are allowed by name",
			bind: named([]string{"all", "read-only", "none"}, permission.All, permission.ReadOnly, permission.None).to(&rules.Mode)},
		{key: "permissions.allow", variable: "PERMISSIONS_ALLOW", bind: words(methodPattern()).to(&rules.Allow), help: "Methods that are allowed beyond the mode"},
		{key: "permissions.deny", variable: "PERMISSIONS_DENY", bind: words(methodPattern()).to(&rules.Deny), help: "Methods that are refused, whatever allows them"},
		{key: "audit_log", variable: "AUDIT_LOG", flag: "audit-log", bind: text("FILE", checkPrintable).to(&d.AuditLog),
			help: "Records each operation and egress decision; - is stderr"},
	}
}

func methodPattern() form[string] {
	return form[string]{placeholder: "PATTERN", parse: func(in input) (string, error) {
		if len(methodsMatching(in.word())) > 0 {
			return in.word(), nil
		}
		var names []string
		for _, method := range wire.Methods() {
			names = append(names, permission.NameOf(method))
			if group, _, ok := strings.Cut(permission.NameOf(method), "."); ok {
				names = append(names, group+".*")
			}
		}
		return "", fmt.Errorf("%s matches no method; the nearest is %s", quoteName(in.word()), nearest(in.word(), names))
	}}
}

func methodsMatching(pattern string) []*wire.Method {
	return slices.DeleteFunc(wire.Methods(), func(method *wire.Method) bool { return !permission.Matches(pattern, method) })
}

// settlePermissions refuses rules that would restrict less than they seem to.
func (d *draft) settlePermissions() error {
	rules := &d.Daemon.Permissions
	for _, pattern := range rules.Deny {
		if !slices.ContainsFunc(methodsMatching(pattern), func(method *wire.Method) bool { return method.GetAccess() != eipv1.Access_ESSENTIAL }) {
			return fmt.Errorf("%s: %s would deny nothing, since no Session can do without what it matches", d.table.of(&rules.Deny).origin, quoteName(pattern))
		}
	}
	switch {
	case len(rules.Allow) == 0:
	case rules.Mode == permission.All:
		return fmt.Errorf("%s would restrict nothing, since %s allows every method", d.table.of(&rules.Allow).origin, d.table.of(&rules.Mode).origin)
	case rules.Mode == "":
		rules.Mode = permission.None
	}
	return nil
}

func (d *draft) settleAudit() error {
	if d.AuditLog != "" && d.AuditLog != audit.Stderr {
		d.AuditLog = absolute(d.AuditLog)
		d.Daemon.Sessions.Private = append(d.Daemon.Sessions.Private, d.AuditLog)
	}
	return nil
}
