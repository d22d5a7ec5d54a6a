// Package permission decides what a Host may call, and which paths its Sessions get.
package permission

import (
	"cmp"
	"path"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Mode is what is allowed where no Rule matches.
type Mode string

// The Modes. The zero value means All.
const (
	All      Mode = "all"
	ReadOnly Mode = "read-only"
	None     Mode = "none"
)

// A Verdict is what a Rule says of a call.
type Verdict string

// The Verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// A Rule has either Methods or a Grant. In a pattern, * stands for any text.
type Rule struct {
	Verdict Verdict
	// Principal is a pattern, or empty for everyone.
	Principal string
	// Methods are patterns.
	Methods []string
	// Grant goes with Allow.
	Grant *eipv1.Grant
}

func (r Rule) binds(principal string) bool {
	// A saved Host's name can have a slash, at which path.Match's * would stop.
	flat := strings.NewReplacer("/", "\x00")
	return r.Principal == "" || matches(flat.Replace(r.Principal), flat.Replace(principal))
}

// Rules are the operator's. The zero value allows everything.
type Rules struct {
	Mode Mode
	List []Rule
}

// A Decision is a Verdict and, unless that is Allow, the text of the rule that gave it.
type Decision struct {
	Verdict Verdict
	Rule    string
}

// Decide applies the rules in the order Deny, Ask, Allow, and then the Mode. An essential method is always allowed.
func (r *Rules) Decide(method *wire.Method, principal string) Decision {
	if method.GetAccess() == eipv1.Access_ESSENTIAL {
		return Decision{Verdict: Allow}
	}
	if rule := r.find(Deny, method, principal); rule != "" {
		return Decision{Deny, rule}
	}
	if rule := r.find(Ask, method, principal); rule != "" && CanAsk(method) {
		return Decision{Ask, rule}
	}
	if r.Mode == "" || r.Mode == All || r.Mode == ReadOnly && method.GetAccess() == eipv1.Access_READS || r.find(Allow, method, principal) != "" {
		return Decision{Verdict: Allow}
	}
	return Decision{Deny, "mode " + string(r.Mode)}
}

// find words the first rule with that verdict for the call, or returns "".
func (r *Rules) find(verdict Verdict, method *wire.Method, principal string) string {
	for _, rule := range r.List {
		if rule.Verdict != verdict || !rule.binds(principal) {
			continue
		}
		if i := slices.IndexFunc(rule.Methods, func(pattern string) bool { return Matches(pattern, method) }); i >= 0 {
			words := string(verdict) + " " + rule.Methods[i]
			if rule.Principal != "" {
				words += " for " + rule.Principal
			}
			return words
		}
	}
	return ""
}

// CanAsk reports whether a call of method can wait for an approver.
func CanAsk(method *wire.Method) bool {
	return method.GetAccess() != eipv1.Access_ESSENTIAL && !IsForApprovers(method)
}

// IsForApprovers reports whether method lists or answers questions.
func IsForApprovers(method *wire.Method) bool {
	return strings.HasPrefix(method.GetName(), "approval.")
}

// Asks reports whether any call can come to wait for an approver.
func (r *Rules) Asks() bool {
	return slices.ContainsFunc(r.List, func(rule Rule) bool { return rule.Verdict == Ask })
}

// HasPaths reports whether Sessions have only what [Rules.Grants] gives them.
func (r *Rules) HasPaths() bool {
	return slices.ContainsFunc(r.List, func(rule Rule) bool { return rule.Grant != nil })
}

// Grants returns the paths of the rules for principal, in order. Of two rules for one path, that which lets it be written counts.
func (r *Rules) Grants(principal string) (grants []*eipv1.Grant) {
	for _, rule := range r.List {
		if rule.Grant == nil || !rule.binds(principal) {
			continue
		}
		i, found := slices.BinarySearchFunc(grants, rule.Grant, func(a, b *eipv1.Grant) int { return cmp.Compare(a.GetPath(), b.GetPath()) })
		if !found {
			grants = slices.Insert(grants, i, rule.Grant)
		} else if rule.Grant.GetAccess() == eipv1.GrantAccess_READ_WRITE {
			grants[i] = rule.Grant
		}
	}
	return grants
}

// Matches reports whether pattern covers method. A malformed one covers none.
func Matches(pattern string, method *wire.Method) bool { return matches(pattern, NameOf(method)) }

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

// NameOf returns the name by which rules match method.
// A variant of a method has the original's name, so that adding one changes no rule's meaning.
func NameOf(method *wire.Method) string { return cmp.Or(method.GetCountsAs(), method.GetName()) }
