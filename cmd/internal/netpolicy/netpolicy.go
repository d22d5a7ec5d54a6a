// Package netpolicy makes a Session's egress policy, and reports what that policy denied.
package netpolicy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/login"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/usertext"
)

// maxSecret is the longest value that EIP carries.
const maxSecret = 8192

// maxSecretFile has room for that in UTF-16, and for blank lines.
const maxSecretFile = 4 * maxSecret

// A Binding names a secret and its hosts. It never holds the value.
type Binding struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
	// Login says that a token which the user has saved stands in for the variable, while that is not set.
	Login bool `json:"login,omitempty"`
	// Optional lets commands run without it after a restart, while it cannot be read. The user may have moved on to another key.
	Optional bool `json:"optional,omitempty"`
}

// A Request is a policy whose secrets are yet to be read.
type Request struct {
	// Public allows every public host, in place of Hosts and those of the Secrets.
	Public bool
	// Hosts may have sets.
	Hosts   []string
	Secrets []Binding
	Rules
}

// Policy reads the secrets. It is nil for a nil Request.
func (r *Request) Policy() (*eipv1.EgressPolicy, error) {
	if r == nil {
		return nil, nil
	}
	policy := r.WithoutSecrets()
	for _, secret := range r.Secrets {
		value, err := secret.value()
		if err != nil {
			return nil, fmt.Errorf("--secret %s: %w", secret.Name, err)
		}
		policy.Secrets = append(policy.Secrets, &eipv1.EgressSecret{Env: secret.Name, Value: value, InjectHosts: secret.Hosts})
	}
	return policy, nil
}

// WithoutSecrets returns the policy, with the hosts of the secrets and none of their values.
func (r *Request) WithoutSecrets() *eipv1.EgressPolicy {
	policy := &eipv1.EgressPolicy{Destinations: new(eipv1.EgressDestinations), ExtraRules: r.extraRules()}
	if r.Public {
		policy.Destinations.Mode = &eipv1.EgressDestinations_Public{Public: new(eipv1.PublicDestinations)}
	} else {
		policy.Destinations.Mode = &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: r.WholeHosts()}}
	}
	return policy
}

// ParseBinding reads the value of --secret.
func ParseBinding(flag string) (Binding, error) {
	name, list, _ := strings.Cut(flag, ":")
	name, hosts := strings.TrimSpace(name), usertext.Split(list)
	if !isVariable(name) || len(hosts) == 0 {
		// Not quoted: it may be NAME=VALUE.
		return Binding{}, errors.New("--secret takes NAME:HOST[,HOST], where NAME is the variable that holds the value")
	}
	return Binding{Name: name, Hosts: hosts}, nil
}

func isVariable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

func (b Binding) value() (string, error) {
	if b.Login && os.Getenv(b.Name) == "" && os.Getenv(b.Name+"_FILE") == "" {
		if token, err := login.Read(b.Name); token != "" || err != nil {
			return token, err
		}
	}
	return valueOf(b.Name)
}

func valueOf(name string) (value string, err error) {
	value, file := os.Getenv(name), os.Getenv(name+"_FILE")
	switch {
	case value != "" && file != "":
		return "", fmt.Errorf("both %s and %[1]s_FILE are set", name)
	case value == "" && file == "":
		return "", fmt.Errorf("set %s, or name a file in %[1]s_FILE", name)
	case file != "":
		if value, err = readValue(file); err != nil {
			return "", fmt.Errorf("%s_FILE: %w", name, err)
		}
	}
	if len(value) > maxSecret {
		return "", fmt.Errorf("the value is longer than %d bytes", maxSecret)
	}
	return value, nil
}

// readValue returns a file's text without the space and blank lines around it.
func readValue(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
	switch value := strings.TrimSpace(string(usertext.Decode(content))); {
	case err != nil:
		return "", err
	case len(content) > maxSecretFile:
		return "", fmt.Errorf("%q is longer than %d bytes", path, maxSecret)
	case value == "":
		return "", fmt.Errorf("%q is empty", path)
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return "", fmt.Errorf("%q is not text: save it as UTF-8, or as UTF-16 with a byte order mark", path)
	case strings.ContainsAny(value, "\r\n"):
		return "", fmt.Errorf("%q has several lines: it must hold the value alone", path)
	default:
		return value, nil
	}
}
