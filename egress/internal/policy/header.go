package policy

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A headerRule sets one header in the requests to a host.
type headerRule struct {
	host        pattern
	name, value string
}

func parseHeaderRule(spec *eipv1.HeaderRule) (headerRule, error) {
	host, err := parsePattern(spec.GetHost())
	rule := headerRule{host, http.CanonicalHeaderKey(spec.GetName()), spec.GetValue()}
	switch {
	case err != nil:
		return rule, err
	case host.Name == "":
		return rule, errors.New("is for an address: headers go to names only")
	case !httpguts.ValidHeaderFieldName(rule.name) || !httpguts.ValidHeaderFieldValue(rule.value):
		return rule, errors.New("has a name or a value that no header can have")
	case slices.Contains([]string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Upgrade", "Te", "Trailer"}, rule.name):
		return rule, errors.New("sets a header that says where a request goes or ends")
	default:
		return rule, nil
	}
}

func (r headerRule) appliesTo(t Target) bool {
	return r.host.matchesHost(t) && cmp.Or(r.host.Port, HTTPSPort) == t.Port
}

// HasHeadersFor reports whether SetHeaders would set any.
func (p *Policy) HasHeadersFor(t Target) bool {
	return slices.ContainsFunc(p.headers, func(r headerRule) bool { return r.appliesTo(t) })
}

// SetHeaders replaces those that a request to t has of its own.
func (p *Policy) SetHeaders(t Target, header http.Header) {
	for _, rule := range p.headers {
		if rule.appliesTo(t) {
			header.Set(rule.name, rule.value)
		}
	}
}

// minHiddenBytes is the shortest header value that is removed from responses.
// A shorter one, such as a version, would also occur there by chance.
const minHiddenBytes = 12

// HiddenHeaders returns what responses from t must not show: each rule's value that can be a credential, and that without its scheme.
func (p *Policy) HiddenHeaders(t Target) (values []string) {
	for _, rule := range p.headers {
		isPlain := slices.ContainsFunc([]string{"Accept", "Cache-", "Content-", "Origin", "Referer", "User-Agent"}, func(start string) bool { return strings.HasPrefix(rule.name, start) })
		if rule.appliesTo(t) && !isPlain {
			values = append(values, rule.value, rule.value[strings.LastIndexByte(rule.value, ' ')+1:])
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return len(value) < minHiddenBytes })
}
