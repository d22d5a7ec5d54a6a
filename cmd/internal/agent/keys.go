package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/login"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
)

// keyTailLength is how much of a key's end {{key_tail}} has.
const keyTailLength = 20

// ErrNoKey is in the chain of Choose's error for a user who has set none of a profile's keys.
var ErrNoKey = errors.New("needs a key")

// An Agent is a Profile with the keys that the user has for it.
type Agent struct {
	*Profile
	keys []chosenKey
}

// A chosenKey has in URL the one that is in use.
type chosenKey struct {
	Key
	secret sandbox.Secret
	// isMoved says that URL is the user's.
	isMoved bool
}

// Choose reads from this program's environment which keys are set, and where they go.
func (p *Profile) Choose() (*Agent, error) {
	for _, name := range p.Refused {
		value := os.Getenv(name)
		if isOn, err := strconv.ParseBool(value); value != "" && (isOn || err != nil) {
			return nil, fmt.Errorf("%s is set, and the profile of %s cannot provide that: unset it, or write a profile that can", name, p.Name)
		}
	}
	keys := slices.DeleteFunc(slices.Clone(p.Keys), func(k Key) bool { return os.Getenv(k.Variable) == "" && os.Getenv(k.Variable+"_FILE") == "" })
	if k, ok := p.LoginKey(); ok && len(keys) == 0 {
		if token, err := login.Read(k.Variable); err != nil {
			return nil, err
		} else if token != "" {
			keys = append(keys, k)
		}
	}
	if len(keys) == 0 && len(p.Keys) > 0 {
		return nil, p.lacksKey()
	} else if !p.AllKeys {
		keys = keys[:min(len(keys), 1)]
	}
	a := &Agent{Profile: p}
	for _, k := range keys {
		chosen, err := k.choose()
		if err != nil {
			return nil, err
		}
		a.keys = append(a.keys, chosen)
	}
	return a, a.checkURLsAreUsed()
}

func (k Key) choose() (chosenKey, error) {
	chosen := chosenKey{Key: k}
	if own := strings.TrimSpace(os.Getenv(k.URLVariable)); own != "" && strings.TrimRight(own, "/") != k.URL {
		chosen.URL, chosen.Hosts, chosen.isMoved = own, nil, true
	} else if k.URL == "" {
		return chosen, fmt.Errorf("%s is set, so %s must say where it goes", k.Variable, k.URLVariable)
	}
	service, err := parseService(chosen.URL)
	if err != nil {
		return chosen, fmt.Errorf("%s: %w", k.URLVariable, err)
	}
	chosen.URL = strings.TrimRight(service.String(), "/")
	chosen.secret = sandbox.Secret{Name: k.Variable, Hosts: append([]string{service.Host}, chosen.Hosts...), Login: k.Login != "", Optional: true}
	return chosen, nil
}

// checkURLsAreUsed keeps the user's work from going to the usual service when they have named another, for a key that was not chosen.
func (a *Agent) checkURLsAreUsed() error {
	for _, k := range a.Keys {
		isUsed := slices.ContainsFunc(a.keys, func(chosen chosenKey) bool { return chosen.URLVariable == k.URLVariable })
		if !a.AllKeys && !isUsed && os.Getenv(k.URLVariable) != "" {
			return fmt.Errorf("%s is set, and %s does not go there: set %s, or unset %[1]s", k.URLVariable, a.keys[0].Variable, k.Variable)
		}
	}
	return nil
}

// parseService takes a URL to which the gateway can send a key. Its errors do not quote it, since it may hold a password.
func parseService(text string) (*url.URL, error) {
	service, err := url.Parse(text)
	if err != nil || service.Host == "" {
		return nil, errors.New("the URL must be like https://HOST/PATH")
	}
	service.Host = strings.TrimSuffix(strings.ToLower(service.Host), ":443")
	_, notAddress := netip.ParseAddr(service.Hostname())
	switch {
	case service.Scheme != "https":
		return nil, errors.New("the URL must start with https://, since a key is put only into requests over TLS")
	case service.User != nil || service.RawQuery != "" || service.Fragment != "":
		return nil, errors.New("the URL must have no login, ? or #: the agent could read a secret there")
	case notAddress == nil || service.Hostname() == "localhost" || strings.Contains(service.Host, "*"):
		return nil, errors.New("the URL must have a host's name, other than localhost: a key goes only to a name that its certificate has")
	}
	return service, netpolicy.CheckHost(service.Host)
}

func (p *Profile) lacksKey() error {
	var names []string
	for _, k := range p.Keys {
		names = append(names, k.Variable)
	}
	list := names[0]
	if last := len(names) - 1; last > 0 {
		list = strings.Join(names[:last], ", ") + " or " + names[last]
	}
	text := fmt.Sprintf("set %s. To read it from a file, add _FILE to the name.", list)
	if k, ok := p.LoginKey(); ok {
		text += fmt.Sprintf("\n%s Then give it once to: a13n-sandbox login %s", k.Login, p.Name)
	}
	return fmt.Errorf("%s %w: %s", p.Name, ErrNoKey, strings.TrimSpace(text+"\n"+p.KeyHelp))
}

// LoginKey returns the key for which the user can save a token.
func (p *Profile) LoginKey() (Key, bool) {
	if i := slices.IndexFunc(p.Keys, func(k Key) bool { return k.Login != "" }); i >= 0 {
		return p.Keys[i], true
	}
	return Key{}, false
}

// KeyNames lists the variables of the keys in use.
func (a *Agent) KeyNames() (names []string) {
	for _, k := range a.keys {
		names = append(names, k.Variable)
	}
	return names
}

// TurnHosts are those of the agent's models. A message to one ends a turn.
func (a *Agent) TurnHosts() (hosts []string) {
	for _, k := range a.keys {
		hosts = append(hosts, k.secret.Hosts...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// AddTo gives spec what the agent needs. spec has its root, and is yet to be planned.
func (a *Agent) AddTo(spec *sandbox.Spec) error {
	if spec.Network == sandbox.NetworkNone && len(a.keys) > 0 {
		return fmt.Errorf("%s needs a network, to reach %s", a.Name, strings.Join(a.TurnHosts(), ", "))
	} else if cmp.Or(spec.Network, sandbox.NetworkListed) == sandbox.NetworkListed {
		spec.AllowHosts = slices.Concat(spec.AllowHosts, a.Hosts)
	}
	spec.UnaskedHosts = netpolicy.Distinct(spec.UnaskedHosts, a.OptionalHosts)
	for _, k := range a.keys {
		// One that the user has bound keeps its hosts too.
		if i := slices.IndexFunc(spec.Secrets, func(s sandbox.Secret) bool { return s.Name == k.Variable }); i >= 0 {
			k.secret.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(k.secret.Hosts, spec.Secrets[i].Hosts))))
			spec.Secrets = slices.Delete(slices.Clone(spec.Secrets), i, i+1)
		}
		spec.Secrets = append(spec.Secrets, k.secret)
	}
	return ShowCache(spec)
}

// filler fills in a Key's texts.
func (k chosenKey) filler(placeholder string) *strings.Replacer {
	return strings.NewReplacer("{{key}}", placeholder, "{{key_tail}}", placeholder[max(0, len(placeholder)-keyTailLength):], "{{url}}", k.URL)
}
