// Package secrets puts values into requests and takes them out of responses.
package secrets

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"a13n-sandbox/egress/internal/policy"
)

// An Injection is what Inject did to one request.
type Injection struct {
	// Used names the variables whose values went in.
	Used []string

	policy      *policy.Policy
	target      policy.Target
	credentials []swap // Basic credentials as sent, and as the command wrote them
}

// Inject replaces the placeholders in header's values, Basic credentials
// included. A placeholder that is not for target is a *policy.Denial.
func Inject(p *policy.Policy, target policy.Target, header http.Header) (*Injection, error) {
	in := &Injection{policy: p, target: target}
	for _, values := range header {
		for i, value := range values {
			var err error
			if values[i], err = in.fillValue(value); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(in.Used)
	in.Used = slices.Compact(in.Used)
	return in, nil
}

// CheckPlain returns a *policy.Denial if header, which is to travel without TLS, holds a placeholder.
// Sending it would leak nothing, but the sender should learn why the secret was not used.
func CheckPlain(p *policy.Policy, header http.Header) error {
	if _, err := Inject(p, policy.Target{}, header); err != nil {
		return policy.Deny("the request holds a secret's placeholder, and secrets go over HTTPS only")
	}
	return nil
}

func (in *Injection) fillValue(value string) (string, error) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return in.fill(value)
	}
	encoded = strings.TrimSpace(encoded)
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return in.fill(value) // The secret may be the encoded credentials themselves.
	}
	filled, err := in.fill(string(decoded))
	if err != nil || filled == string(decoded) {
		return value, err
	}
	sent := base64.StdEncoding.EncodeToString([]byte(filled))
	in.credentials = append(in.credentials, swap{[]byte(sent), encoded})
	return scheme + " " + sent, nil
}

func (in *Injection) fill(text string) (string, error) {
	if !strings.Contains(text, policy.PlaceholderMark) {
		return text, nil
	}
	if in.policy.HoldsRetired(text) {
		return "", policy.Deny("the request holds the placeholder of a secret that was removed")
	}
	var pairs []string
	for _, secret := range in.policy.Secrets() {
		if !strings.Contains(text, secret.Placeholder) {
			continue
		}
		if !secret.IsBoundTo(in.target) {
			return "", policy.Deny("secret %s is not bound to this host and port", secret.Env)
		}
		pairs = append(pairs, secret.Placeholder, secret.Value)
		in.Used = append(in.Used, secret.Env)
	}
	return strings.NewReplacer(pairs...).Replace(text), nil
}

// Scrubber returns the scrubber for the request's response. It knows all of
// the Session's secrets, and not only those that were used.
func (in *Injection) Scrubber() *Scrubber {
	s := &Scrubber{swaps: slices.Clone(in.credentials)}
	for _, value := range in.policy.HiddenHeaders(in.target) {
		s.swaps = append(s.swaps, Hiding(value).swaps...)
	}
	for _, secret := range in.policy.Secrets() {
		for _, form := range spellings(secret.Value) {
			s.swaps = append(s.swaps, swap{[]byte(form), secret.Placeholder})
		}
	}
	return s
}
