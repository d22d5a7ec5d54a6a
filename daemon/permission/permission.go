// Package permission decides which methods a Host may call.
package permission

import (
	"cmp"
	"path"
	"slices"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Mode is what is allowed before any pattern is applied.
type Mode string

// The Modes. The zero value means All.
const (
	All      Mode = "all"
	ReadOnly Mode = "read-only"
	None     Mode = "none"
)

// Rules are the operator's. Deny outranks Allow, which outranks Mode, and none
// of them holds for an essential method. The zero value allows everything.
type Rules struct {
	Mode Mode
	// Allow and Deny are patterns, in which * stands for any text.
	Allow, Deny []string
}

// Refusal names the rule that refuses method, or is empty if none does.
func (r *Rules) Refusal(method *wire.Method) string {
	if method.GetAccess() == eipv1.Access_ESSENTIAL {
		return ""
	}
	covers := func(pattern string) bool { return Matches(pattern, method) }
	if i := slices.IndexFunc(r.Deny, covers); i >= 0 {
		return "deny " + r.Deny[i]
	}
	switch {
	case r.Mode == "", r.Mode == All:
		return ""
	case r.Mode == ReadOnly && method.GetAccess() == eipv1.Access_READS:
		return ""
	case slices.ContainsFunc(r.Allow, covers):
		return ""
	default:
		return "mode " + string(r.Mode)
	}
}

// Matches reports whether pattern covers method. A malformed one covers none.
func Matches(pattern string, method *wire.Method) bool {
	matched, _ := path.Match(pattern, NameOf(method))
	return matched
}

// NameOf returns the name that an operator knows method by, so that a new variant of it changes no rule's meaning.
func NameOf(method *wire.Method) string { return cmp.Or(method.GetCountsAs(), method.GetName()) }
