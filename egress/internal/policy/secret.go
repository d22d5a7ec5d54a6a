package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// HTTPSPort is where a secret goes unless its host names another port.
	HTTPSPort = 443

	maxSecrets = 64
	maxRetired = 4096
	maxEnv     = 128
	maxValue   = 8192
)

// TrustVariables names the variables that tell tools whom to trust.
func TrustVariables() []string {
	return []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
		"PIP_CERT", "NPM_CONFIG_CAFILE", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
		"GOOSE_CA_CERT_PATH",
	}
}

// A Secret is a value that commands know only by its placeholder.
type Secret struct {
	Env, Placeholder, Value string

	hosts []pattern
}

// IsBoundTo reports whether s may be sent to t.
func (s Secret) IsBoundTo(t Target) bool {
	return slices.ContainsFunc(s.hosts, func(host pattern) bool {
		return host.matchesHost(t) && cmp.Or(host.Port, HTTPSPort) == t.Port
	})
}

// Secrets returns p's secrets, which the caller must not change.
func (p *Policy) Secrets() []Secret { return p.secrets }

// HasSecretFor reports whether any secret is bound to t.
func (p *Policy) HasSecretFor(t Target) bool {
	return slices.ContainsFunc(p.secrets, func(s Secret) bool { return s.IsBoundTo(t) })
}

// KeepsSecretsOf reports whether every secret that earlier bound to t still is.
func (p *Policy) KeepsSecretsOf(earlier *Policy, t Target) bool {
	for _, old := range earlier.secrets {
		kept := func(s Secret) bool { return s.Placeholder == old.Placeholder && s.IsBoundTo(t) }
		if old.IsBoundTo(t) && !slices.ContainsFunc(p.secrets, kept) {
			return false
		}
	}
	return true
}

// HoldsRetired reports whether text holds the placeholder of a removed secret.
func (p *Policy) HoldsRetired(text string) bool {
	return slices.ContainsFunc(p.retired, func(placeholder string) bool { return strings.Contains(text, placeholder) })
}

func (p *Policy) changeSecrets(set []*eipv1.EgressSecret, remove []string) error {
	p.secrets, p.retired = slices.Clone(p.secrets), slices.Clone(p.retired)
	named := map[string]bool{}
	// take removes a secret, and returns the placeholder that it had.
	take := func(env string) (placeholder string, err error) {
		if err := checkEnv(env); err != nil {
			return "", err
		}
		if named[env] {
			return "", fmt.Errorf("secret %s is named twice", env)
		}
		named[env] = true
		if i := slices.IndexFunc(p.secrets, func(s Secret) bool { return s.Env == env }); i >= 0 {
			placeholder = p.secrets[i].Placeholder
			p.secrets = slices.Delete(p.secrets, i, i+1)
		}
		return placeholder, nil
	}
	for _, env := range remove {
		placeholder, err := take(env)
		if err != nil {
			return err
		}
		if placeholder != "" {
			p.retired = append(p.retired, placeholder)
		}
	}
	// Forgetting a retired placeholder is safe: it is then ordinary text.
	p.retired = p.retired[max(0, len(p.retired)-maxRetired):]

	for _, spec := range set {
		placeholder, err := take(spec.GetEnv())
		if err != nil {
			return err
		}
		secret, err := parseSecret(spec)
		if err != nil {
			return fmt.Errorf("secret %s: %w", spec.Env, err)
		}
		secret.Placeholder = cmp.Or(placeholder, p.newPlaceholder(secret))
		if p.secrets = append(p.secrets, secret); len(p.secrets) > maxSecrets {
			return fmt.Errorf("a Session holds at most %d secrets", maxSecrets)
		}
	}
	slices.SortFunc(p.secrets, func(a, b Secret) int { return cmp.Compare(a.Env, b.Env) })
	return nil
}

func checkEnv(env string) error {
	switch {
	case env == "" || len(env) > maxEnv || '0' <= env[0] && env[0] <= '9' ||
		strings.ContainsFunc(env, func(r rune) bool { return !isWord(r) }):
		// Not quoted: it may be a value in the wrong field.
		return fmt.Errorf("a secret's env takes 1 to %d letters, digits and underscores, and starts with no digit", maxEnv)
	case env == "PATH" || env == "SSL_CERT_DIR" || slices.Contains(TrustVariables(), env) ||
		strings.HasPrefix(env, "A13N_ENVD_") || strings.HasPrefix(env, "EIP_"):
		return fmt.Errorf("the variable %s is reserved and cannot hold a secret", env)
	}
	return nil
}

func parseSecret(spec *eipv1.EgressSecret) (Secret, error) {
	switch {
	case spec.Value == "" || len(spec.Value) > maxValue:
		return Secret{}, fmt.Errorf("value takes 1 to %d bytes", maxValue)
	case strings.ContainsFunc(spec.Value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return Secret{}, errors.New("value holds a control character, such as a final newline")
	case len(spec.InjectHosts) == 0:
		return Secret{}, errors.New("inject_hosts is empty")
	}
	hosts, err := parsePatterns("inject_hosts", spec.InjectHosts, func(host pattern) error {
		if host.Name == "" {
			return errors.New("is an address: secrets go to names only")
		}
		return nil
	})
	return Secret{Env: spec.Env, Value: spec.Value, hosts: hosts}, err
}

func (p *Policy) checkBindings() error {
	if p.public {
		return nil
	}
	entries := p.entries()
	for _, secret := range p.secrets {
		for _, host := range secret.hosts {
			host.Port = cmp.Or(host.Port, HTTPSPort)
			if !slices.ContainsFunc(entries, func(entry pattern) bool { return entry.covers(host) }) {
				return fmt.Errorf("secret %s is bound to %s, which is not in the allow-list", secret.Env, host)
			}
		}
	}
	return nil
}
