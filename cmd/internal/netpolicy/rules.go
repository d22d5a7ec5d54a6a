package netpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// DefaultAskMs is how long a connection waits for an answer, unless the user says.
	DefaultAskMs = 2 * 60 * 1000

	// These are the most that EIP carries.
	maxAsk       = time.Hour
	maxEntries   = 256
	maxPathBytes = 1024
)

// Rules are what a policy says beyond its hosts and secrets. A sandbox stores their JSON.
type Rules struct {
	Requests   []RequestRule `json:"allow_requests,omitempty"`
	TimedHosts []TimedHost   `json:"timed_hosts,omitempty"`
	// PrivateHosts are allowed although their addresses are private.
	PrivateHosts []string `json:"private_hosts,omitempty"`
	// DeniedHosts are refused whatever else allows them, and UnaskedHosts only if nothing does. Nobody is asked about either.
	DeniedHosts  []string `json:"denied_hosts,omitempty"`
	UnaskedHosts []string `json:"unasked_hosts,omitempty"`
	// AskMs is how long a connection to any other host waits for an answer. Zero denies it at once.
	AskMs uint64 `json:"ask_ms,omitempty"`
	// AllowedRanges and DeniedRanges are as hosts that are listed, and denied.
	AllowedRanges []netip.Prefix `json:"allowed_ranges,omitempty"`
	DeniedRanges  []netip.Prefix `json:"denied_ranges,omitempty"`
	// PublicOnly keeps a listed host from reaching what a public network would not, such as this machine.
	PublicOnly bool `json:"public_only,omitempty"`
}

// A TimedHost is allowed for a time.
type TimedHost struct {
	Host  string    `json:"host"`
	Until time.Time `json:"until"`
}

// HasLapsed reports whether its time is over.
func (h TimedHost) HasLapsed() bool { return !time.Now().Before(h.Until) }

// SaysNothing reports whether r is empty.
func (r Rules) SaysNothing() bool {
	return len(r.Requests)+len(r.TimedHosts)+len(r.PrivateHosts)+len(r.DeniedHosts)+len(r.UnaskedHosts)+len(r.AllowedRanges)+len(r.DeniedRanges) == 0 &&
		r.AskMs == 0 && !r.PublicOnly
}

// A RequestRule allows some methods and paths of a host.
type RequestRule struct {
	// Methods has commas between them, and is empty for all.
	Methods, Host, Path string
}

// ParseRequestRule reads "[METHOD[,METHOD] ]HOST/PATH".
func ParseRequestRule(text string) (rule RequestRule, _ error) {
	const form = "a request rule is [METHOD[,METHOD] ]HOST/PATH, such as 'GET,HEAD api.example.com/v1/items/**'"
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(words) == 0 || strings.Contains(text, "://") {
		return rule, errors.New(form + ", with no http:// or https://")
	}
	methods := words[:len(words)-1]
	host, path, hasPath := strings.Cut(words[len(words)-1], "/")
	for i, method := range methods {
		if methods[i] = strings.ToUpper(method); strings.Trim(methods[i], "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" || methods[i] == "CONNECT" {
			return rule, errors.New(form + ": give one rule to each flag, and no method to allow all")
		}
	}
	rule = RequestRule{strings.Join(Distinct(methods), ","), Canonical(host), "/" + path}
	parsed, err := parseHost(rule.Host)
	_, noAddress := netip.ParseAddr(parsed.name)
	switch {
	case err != nil:
		return rule, fmt.Errorf("%s: %w", form, err)
	case noAddress == nil:
		return rule, fmt.Errorf("a request rule takes a name, and not the address %s", parsed.name)
	case !hasPath:
		return rule, fmt.Errorf("the request rule for %s has no path: /** is every path", rule.Host)
	case strings.ContainsAny(path, "?#") || len(rule.Path) > maxPathBytes:
		return rule, fmt.Errorf("the path of the request rule for %s must have no query, and at most %d bytes", rule.Host, maxPathBytes)
	}
	return rule, nil
}

func (r RequestRule) String() string { return strings.TrimSpace(r.Methods + " " + r.Host + r.Path) }

// MarshalText spells r as the user does.
func (r RequestRule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseRequestRule.
func (r *RequestRule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRequestRule(string(text))
	return err
}

// governs reports whether r is for the port on which a secret is sent to host.
func (r RequestRule) governs(host string) bool {
	const https = "443"
	own, _ := parseHost(r.Host)
	other, err := parseHost(Canonical(host))
	own.port, other.port = cmp.Or(own.port, https), cmp.Or(other.port, https)
	return err == nil && own.covers(other)
}

// WholeHosts returns the listed hosts that get every request. A secret opens its hosts, but lifts no request rule.
func (r *Request) WholeHosts() []string {
	hosts, rules := slices.DeleteFunc(slices.Clone(r.Hosts), IsSet), r.requestRules()
	for _, secret := range r.Secrets {
		for _, host := range secret.Hosts {
			if !slices.ContainsFunc(rules, func(rule RequestRule) bool { return rule.governs(host) }) {
				hosts = append(hosts, host)
			}
		}
	}
	return append(hosts, RangeTexts(r.AllowedRanges)...)
}

// RangeTexts spells each as the daemon does.
func RangeTexts(ranges []netip.Prefix) (texts []string) {
	for _, addresses := range ranges {
		texts = append(texts, addresses.String())
	}
	return texts
}

func (r *Request) requestRules() (distinct []RequestRule) {
	for _, rule := range slices.Concat(r.Requests, RulesOf(r.Hosts...)) {
		if !slices.Contains(distinct, rule) {
			distinct = append(distinct, rule)
		}
	}
	return distinct
}

// extraRules is nil if there are none, so that a daemon without extensions takes the policy.
func (r *Request) extraRules() *eipv1.EgressRules {
	rules := &eipv1.EgressRules{
		DeniedHosts: append(Expand(r.DeniedHosts...), RangeTexts(r.DeniedRanges)...), UnaskedHosts: Expand(r.UnaskedHosts...),
		PrivateHosts: r.PrivateHosts, AskMs: r.AskMs, PublicOnly: r.PublicOnly,
	}
	for _, host := range r.TimedHosts {
		if !host.HasLapsed() {
			rules.TimedHosts = append(rules.TimedHosts, &eipv1.TimedHost{Host: host.Host, Until: timestamppb.New(host.Until)})
		}
	}
	for _, rule := range r.requestRules() {
		methods := strings.FieldsFunc(rule.Methods, func(r rune) bool { return r == ',' })
		rules.Requests = append(rules.Requests, &eipv1.RequestRule{Methods: methods, Host: rule.Host, Path: rule.Path})
	}
	if proto.Size(rules) == 0 {
		return nil
	}
	return rules
}

// Check refuses a new Request that would not do what it seems to. It leaves the spelling of a host to the daemon.
func (r *Request) Check() error {
	named := slices.Clone(r.PrivateHosts)
	for _, secret := range r.Secrets {
		named = append(named, secret.Hosts...)
	}
	if i := slices.IndexFunc(named, IsSet); i >= 0 {
		return fmt.Errorf("a secret's host or a private one is given by name, and %.64q is a set", named[i])
	}
	for _, rule := range r.Requests {
		if err := r.CheckRestricts(rule); err != nil {
			return err
		}
		named = append(named, rule.Host)
	}
	for _, host := range slices.Concat(named, r.Hosts) {
		check := CheckNotLoopback
		if IsSet(host) {
			check = CheckHost
		}
		if err := check(host); err != nil {
			return err
		}
	}
	return r.CheckSize()
}

// CheckRestricts refuses a rule for a host that r lets every request reach.
func (r *Request) CheckRestricts(rule RequestRule) error {
	if whole := slices.Concat(r.WholeHosts(), r.PrivateHosts); r.Public || Covered(whole, rule.Host) || Covered(whole, rule.Host+":443") {
		return fmt.Errorf("the rule %q would restrict nothing, since every request may go to %s", rule, rule.Host)
	}
	return nil
}

// CheckSize refuses more than a daemon takes.
func (r *Request) CheckSize() error {
	rules := r.extraRules()
	if max(len(r.WholeHosts()), len(rules.GetRequests()), len(rules.GetTimedHosts()), len(rules.GetPrivateHosts()), len(rules.GetDeniedHosts())) > maxEntries {
		return fmt.Errorf("a network has at most %d allowed hosts, and as many denied ones and request rules", maxEntries)
	} else if r.AskMs > uint64(maxAsk.Milliseconds()) {
		return fmt.Errorf("a connection waits for an answer for at most %s", maxAsk)
	}
	return nil
}

// IsInForce reports whether a Session with that status has r's destinations and rules.
func (r *Request) IsInForce(status *eipv1.EgressStatus) bool {
	has, wants := proto.CloneOf(status.GetExtraRules()), r.extraRules()
	for _, rules := range []*eipv1.EgressRules{has, wants} {
		if rules != nil {
			rules.DeniedHosts, rules.UnaskedHosts, rules.PrivateHosts = canonicalList(rules.DeniedHosts), canonicalList(rules.UnaskedHosts), canonicalList(rules.PrivateHosts)
		}
	}
	listed := status.GetDestinations().GetAllowlist()
	return proto.Equal(has, wants) && r.Public == (listed == nil) && (r.Public || slices.Equal(canonicalList(listed.GetHosts()), canonicalList(r.WholeHosts())))
}

func canonicalList(entries []string) (list []string) {
	for _, entry := range entries {
		list = append(list, Canonical(entry))
	}
	return Distinct(list)
}
