package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/netpolicy"
)

// A driver keeps the network that a sandbox was made with. Once that is amended, a file in its Folder, or with its [Keeper], has all of today's.
const (
	networkFileName = "network.json"
	networkFormat   = 1
)

// An access is the part of a Spec that can be amended.
type access struct {
	Network    Network  `json:"network"`
	AllowHosts []string `json:"allow_hosts,omitempty"`
	Secrets    []Secret `json:"secrets,omitempty"`
	netpolicy.Rules
}

func (s Spec) access() access { return access{s.Network, s.AllowHosts, s.Secrets, s.Rules} }

func (s Spec) with(a access) Spec {
	s.Network, s.AllowHosts, s.Secrets, s.Rules = a.Network, a.AllowHosts, a.Secrets, a.Rules
	return s
}

func (s Spec) request() *netpolicy.Request {
	return &netpolicy.Request{Public: s.ReachesAll(), Hosts: s.AllowHosts, Secrets: s.Secrets, Rules: s.Rules}
}

type networkFile struct {
	Format int             `json:"format"`
	Access json.RawMessage `json:"access"`
	// Sum is that of Access, in which one wrong letter could lift a denial.
	Sum uint32 `json:"crc32"`
}

func (s *Sandbox) writeAccess(ctx context.Context, a access) error {
	text, err := json.Marshal(a)
	if err == nil {
		text, err = json.Marshal(networkFile{networkFormat, text, crc32.ChecksumIEEE(text)})
	}
	if err != nil {
		return err
	}
	return s.keep(ctx, networkFileName, append(text, '\n'))
}

// readAccess returns nil if the network has never been amended.
func (r Record) readAccess(f Folder) (*access, error) {
	text, where, err := r.kept(f, networkFileName)
	if text == nil || err != nil {
		return nil, err
	}
	var file networkFile
	switch err := json.Unmarshal(text, &file); {
	case file.Format > networkFormat:
		return nil, fmt.Errorf("%s %w", where, ErrLaterFormat)
	case err != nil, file.Format != networkFormat, file.Sum != crc32.ChecksumIEEE(file.Access):
		return nil, fmt.Errorf("%s is damaged, and allow begins a new list", where)
	}
	a := new(access)
	if err := json.Unmarshal(file.Access, a); err != nil {
		return nil, err
	}
	a.TimedHosts = slices.DeleteFunc(a.TimedHosts, netpolicy.TimedHost.HasLapsed)
	return a, Spec{Home: HomeNone, Network: a.Network}.CheckWords()
}

// amended returns a driver's record with today's network. If that cannot be read it is none, since it may have denied anything.
func (m *Manager) amended(r Record) Record { return r.amendedIn(m.Folder(r.ID)) }

func (r Record) amendedIn(f Folder) Record {
	if r.Err != nil {
		return r
	}
	switch a, err := r.readAccess(f); {
	case err != nil:
		r.Spec, r.made = r.with(access{Network: NetworkNone}), new(r.access())
		r.NetworkErr = fmt.Errorf("the sandbox %q reaches nothing, since its network cannot be read: %w", r.Name, err)
	case a != nil:
		r.Spec, r.made = r.with(*a), new(r.access())
	}
	return r
}

// AsMade returns the sandbox's Spec without the amendments to its network, which only its user can have made.
func (s *Sandbox) AsMade() Spec { return s.asMade(s.Spec) }

// asMade is what a driver gets, so that an amendment changes nothing about how the daemon is launched.
func (s *Sandbox) asMade(spec Spec) Spec {
	if s.made == nil {
		return spec
	}
	return spec.with(*s.made)
}

// Allowed words all that a listed network reaches.
func (s Spec) Allowed() []string {
	items := s.Hosts()
	for _, host := range s.TimedHosts {
		items = append(items, host.Host+" until "+host.Until.Local().Format(time.DateTime))
	}
	for _, rule := range s.Requests {
		items = append(items, rule.String())
	}
	return append(items, s.PrivateHosts...)
}

// HasRuledOn reports whether the user has since allowed what was denied, or has denied its host. It then needs no remedy.
func (s Spec) HasRuledOn(denial *Decision) bool {
	ruled := slices.Concat(s.PrivateHosts, netpolicy.Expand(s.DeniedHosts...))
	if netpolicy.IsPrivate(denial) {
		return netpolicy.Covered(ruled, netpolicy.Target(denial))
	}
	ruled = append(ruled, s.request().WholeHosts()...)
	for _, timed := range s.TimedHosts {
		if !timed.HasLapsed() {
			ruled = append(ruled, timed.Host)
		}
	}
	method, path, _ := strings.Cut(denial.GetRequest(), " ")
	return netpolicy.Covered(ruled, netpolicy.Target(denial)) || slices.ContainsFunc(s.Requests, func(rule netpolicy.RequestRule) bool {
		return rule.Methods == method && rule.Path == path && netpolicy.NameOf(rule.Host) == denial.GetHost()
	})
}

// settleNetwork is part of Settle.
func (s Spec) settleNetwork() (Spec, error) {
	allowsSome := len(s.Requests)+len(s.TimedHosts)+len(s.PrivateHosts) > 0
	if s.Network == "" {
		if s.Network = NetworkPublic; s.AllowHosts != nil || len(s.Secrets) > 0 || allowsSome || s.AskMs > 0 {
			s.Network = NetworkListed
		}
	}
	switch {
	case s.ReachesAll() && (s.AllowHosts != nil || len(s.Requests) > 0), s.Network == NetworkNone && (len(s.AllowHosts) > 0 || allowsSome):
		return s, fmt.Errorf("the network is either %s or limited to allowed hosts: choose one", s.Network)
	case s.Network == NetworkNone && len(s.Secrets) > 0:
		return s, errors.New("a secret is sent to its hosts, which takes a network")
	case s.Network == NetworkOpen && len(s.Secrets)+len(s.DeniedHosts) > 0:
		s.Network = NetworkPublic // a container's gateway reaches no more
	}
	if s.Network != NetworkListed {
		s.AskMs, s.UnaskedHosts = 0, nil // no host is unlisted, or none may be reached
	}
	if s.Network == NetworkOpen {
		s.PrivateHosts = nil
	}
	// One that lasts may be opened later.
	if s.Network == NetworkOpen || s.Network == NetworkNone && s.Once != nil {
		s.PrivateRanges = nil
	}
	return s, s.request().Check()
}
