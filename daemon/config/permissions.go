package config

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// permissions holds the rules as each setting gave them, until they are settled.
type permissions struct {
	allowed, asked, denied []string
	rules                  []permission.Rule
}

// permissionSettings say what Hosts may ask for, and who approves.
func (d *draft) permissionSettings() table {
	approvals := &d.Daemon.Approvals
	approvals.Patience = 5 * time.Minute
	return table{
		{key: "permissions.mode", variable: "PERMISSIONS", flag: "permissions", help: "Which methods Hosts may call", fallback: "all; none if any are allowed by name",
			bind: named([]string{"all", "read-only", "none"}, permission.All, permission.ReadOnly, permission.None).to(&d.Daemon.Permissions.Mode)},
		{key: "permissions.allow", variable: "PERMISSIONS_ALLOW", bind: words(methodPattern()).to(&d.allowed), help: "Methods that are allowed beyond the mode"},
		{key: "permissions.ask", variable: "PERMISSIONS_ASK", bind: words(methodPattern()).to(&d.asked), help: "Methods of which each call waits for an approver"},
		{key: "permissions.deny", variable: "PERMISSIONS_DENY", bind: words(methodPattern()).to(&d.denied), help: "Methods that are refused, whatever allows them"},
		{key: "permissions.rules", bind: list(rule()).to(&d.rules), help: "Rules that have a path or a principal"},
		{key: "permissions.ask_timeout_ms", variable: "PERMISSIONS_ASK_TIMEOUT_MS", bind: milliseconds(time.Millisecond, 24*time.Hour).to(&approvals.Patience),
			help: "How long a call waits for an approver"},
		{key: "approval.socket", variable: "APPROVAL_SOCKET", bind: optionalPath().to(&d.ApprovalSocket), help: "Where approvers list and answer what waits"},
		{key: "approval.by_hosts", variable: "APPROVAL_BY_HOSTS", bind: boolean().to(&approvals.ByHosts), help: "Lets Hosts answer for calls, their own included"},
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

func rule() form[permission.Rule] {
	return form[permission.Rule]{placeholder: "{…}", parse: func(in input) (r permission.Rule, _ error) {
		var grant eipv1.Grant
		keys := []string{"verdict", "methods", "principal", "path", "access"}
		bindings := []binding{
			named([]string{"allow", "ask", "deny"}, permission.Allow, permission.Ask, permission.Deny).to(&r.Verdict),
			words(methodPattern()).to(&r.Methods),
			text("PATTERN", checkPrincipal).to(&r.Principal),
			absolutePath().to(&grant.Path),
			named([]string{"read_only", "read_write"}, eipv1.GrantAccess_READ_ONLY, eipv1.GrantAccess_READ_WRITE).to(&grant.Access),
		}
		members, err := in.members()
		if err != nil {
			return r, err
		}
		for _, m := range members {
			i := slices.Index(keys, m.name)
			if i < 0 {
				return r, fmt.Errorf("a rule has no key %s; the nearest is %s", quoteName(m.name), nearest(m.name, keys))
			} else if err := bindings[i].set(m.value); err != nil {
				return r, fmt.Errorf("%s: %w", m.name, err)
			}
		}
		switch hasPath := grant.GetPath() != ""; {
		case r.Verdict == "":
			return r, errors.New("a rule needs a verdict: allow, ask or deny")
		case hasPath == (len(r.Methods) > 0):
			return r, errors.New("a rule has either methods or a path, since a path binds commands too")
		case hasPath != (grant.GetAccess() != eipv1.GrantAccess_UNSPECIFIED):
			return r, errors.New("a path and its access, read_only or read_write, go together")
		case hasPath && r.Verdict == permission.Ask:
			return r, errors.New("ask is for whole calls, so it takes methods and no path")
		case hasPath && r.Verdict == permission.Deny:
			return r, errors.New("a path can only be allowed: allow it read_only to keep it from being written, or hide it with confinement.hidden")
		case hasPath:
			r.Grant = &grant
		}
		return r, nil
	}}
}

// checkPrincipal refuses a pattern that no carrier's principal can match, since its rule would bind nobody.
func checkPrincipal(pattern string) error {
	kinds := []string{"stdio:uid=", "grpc:uid=", "grpc:token=", "http:token=", "reverse_websocket:token=", "connect:host="}
	if _, err := path.Match(pattern, ""); err != nil {
		return errors.New("is a malformed pattern")
	}
	fixed := pattern
	if i := strings.IndexAny(pattern, `*?[\`); i >= 0 {
		fixed = pattern[:i]
	}
	if !slices.ContainsFunc(kinds, func(kind string) bool {
		return len(pattern) > len(kind) && strings.HasPrefix(fixed, kind) || fixed != pattern && strings.HasPrefix(kind, fixed)
	}) {
		return fmt.Errorf("matches no principal: each starts with one of %s", strings.Join(kinds, ", "))
	}
	return checkPrintable(pattern)
}

// settlePermissions refuses rules that would restrict less than they seem to.
func (d *draft) settlePermissions() error {
	rules := &d.Daemon.Permissions
	for _, given := range []struct {
		setting *setting
		rules   []permission.Rule
	}{
		{d.table.of(&d.allowed), []permission.Rule{{Verdict: permission.Allow, Methods: d.allowed}}},
		{d.table.of(&d.asked), []permission.Rule{{Verdict: permission.Ask, Methods: d.asked}}},
		{d.table.of(&d.denied), []permission.Rule{{Verdict: permission.Deny, Methods: d.denied}}},
		{d.table.of(&d.rules), d.rules},
	} {
		for _, r := range given.rules {
			if len(r.Methods) == 0 && r.Grant == nil {
				continue
			} else if err := d.settleRule(r); err != nil {
				return fmt.Errorf("%s%w", given.setting.origin, err)
			}
			rules.List = append(rules.List, r)
		}
	}
	return d.checkApprovers()
}

// settleRule checks one rule. Its error is worded to follow the setting's name.
func (d *draft) settleRule(r permission.Rule) error {
	mode := &d.Daemon.Permissions.Mode
	for _, pattern := range r.Methods {
		switch methods := methodsMatching(pattern); {
		case r.Verdict == permission.Deny && !slices.ContainsFunc(methods, func(m *wire.Method) bool { return m.GetAccess() != eipv1.Access_ESSENTIAL }):
			return fmt.Errorf(": %s would deny nothing, since no Session can do without what it matches", quoteName(pattern))
		case r.Verdict == permission.Ask && !slices.ContainsFunc(methods, permission.CanAsk):
			return fmt.Errorf(": %s would ask about nothing, since what it matches cannot wait", quoteName(pattern))
		case r.Verdict == permission.Allow && *mode == permission.All:
			return fmt.Errorf(" would restrict nothing, since %s allows every method", d.table.of(mode).origin)
		case r.Verdict == permission.Allow && *mode == "":
			*mode = permission.None
		}
	}
	return nil
}

// checkApprovers refuses a rule that asks for approval if nobody could answer it, or if a command could.
func (d *draft) checkApprovers() error {
	rules, sessions := &d.Daemon.Permissions, &d.Daemon.Sessions
	isApart := sessions.Execution.UID != uint32(os.Geteuid()) && sessions.Execution.UID != 0 && !sessions.Execution.AllowSudo && !sessions.Execution.AnyUser
	switch {
	case !rules.Asks():
		return nil
	case d.ApprovalSocket == "" && !d.Daemon.Approvals.ByHosts:
		return fmt.Errorf("a permission rule asks, and nobody could answer: set %s", d.variable(&d.ApprovalSocket))
	case sessions.Commands.Enabled() && !sessions.ConfinesAll() && !rules.HasPaths() && !isApart:
		return errors.New("a permission rule asks, and a command could answer: confine Sessions, or give them an account of their own without sudo")
	default:
		return nil
	}
}
