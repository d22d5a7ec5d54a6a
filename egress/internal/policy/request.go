package policy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// HTTPPort is, with HTTPSPort, where a request rule applies unless its host names a port.
const HTTPPort = 80

type requestRule struct {
	methods []string // sorted; none is all
	host    pattern
	path    pathPattern
}

func parseRequestRule(spec *eipv1.RequestRule) (rule requestRule, err error) {
	if rule.host, err = parsePattern(spec.GetHost()); err != nil {
		return rule, fmt.Errorf("has a host that %w", err)
	}
	if rule.host.Name == "" {
		return rule, errors.New("has an address for its host: request rules take names only")
	}
	if rule.path, err = parsePathPattern(spec.GetPath()); err != nil {
		return rule, fmt.Errorf("has a path that %w", err)
	}
	for _, method := range spec.GetMethods() {
		method = strings.ToUpper(method)
		if !httpguts.ValidHeaderFieldName(method) || method == http.MethodConnect || method == "*" {
			return rule, errors.New("has a method that is CONNECT, or no method's name: give none to allow all")
		}
		rule.methods = append(rule.methods, method)
	}
	slices.Sort(rule.methods)
	rule.methods = slices.Compact(rule.methods)
	return rule, nil
}

func (r requestRule) String() string {
	return strings.TrimSpace(strings.Join(r.methods, ",") + " " + r.host.String() + r.path.text)
}

// hosts returns r's host with each port that r is for.
func (r requestRule) hosts() []pattern {
	if r.host.Port != 0 {
		return []pattern{r.host}
	}
	plain, secure := r.host, r.host
	plain.Port, secure.Port = HTTPPort, HTTPSPort
	return []pattern{plain, secure}
}

func (r requestRule) appliesTo(t Target) bool {
	return r.host.matches(t) && (r.host.Port != 0 || t.Port == 0 || t.Port == HTTPPort || t.Port == HTTPSPort)
}

// A RequestPermit says why a request is allowed.
type RequestPermit struct {
	Rule string
	// Path is escaped, and is to be sent in place of the one that was asked for.
	Path string
	// AnyMethod says that Rule would allow every other method too.
	AnyMethod bool
}

// DecideRequest applies the request rules for t to a method and an escaped path. The error is a *Denial.
func (p *Policy) DecideRequest(t Target, method, escapedPath string) (permit RequestPermit, _ error) {
	if !strings.HasPrefix(escapedPath, "/") {
		return permit, Deny("the request names no path")
	}
	parse := sync.OnceValues(func() (path, error) { return parsePath(escapedPath) })
	denial := Deny("no request rule allows this method and path")
	for _, rule := range p.requests {
		if !rule.appliesTo(t) || rule.methods != nil && !slices.Contains(rule.methods, method) {
			continue
		}
		sent := escapedPath
		// everyPath matches however a server reads the path, so the path is not parsed.
		if rule.path.text != everyPath {
			parsed, err := parse()
			if err != nil {
				denial = Deny("servers differ on what this path means: it %v", err)
				continue
			}
			if sent = parsed.escaped; !rule.path.matches(parsed) {
				continue
			}
		}
		if permit.Rule == "" || rule.methods == nil {
			permit = RequestPermit{Rule: rule.String(), Path: sent, AnyMethod: rule.methods == nil}
		}
	}
	if permit.Rule == "" {
		return permit, denial
	}
	return permit, nil
}

// KeepsRequestsOf reports whether p has every request rule that earlier had for t.
func (p *Policy) KeepsRequestsOf(earlier *Policy, t Target) bool {
	for _, old := range earlier.requests {
		same := func(r requestRule) bool {
			return r.host == old.host && r.path.text == old.path.text && slices.Equal(r.methods, old.methods)
		}
		if old.appliesTo(t) && !slices.ContainsFunc(p.requests, same) {
			return false
		}
	}
	return true
}
