// Package egress is the daemon's half of a controlled Session's network: the operator's settings, each
// Session's policy and CA, and the checks on what a gateway reports. It parses nothing that a command
// or a server sends. Package gateway does that, in a process of its own.
package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"

	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/upstream"
)

// A Reach is how far a policy's public mode goes.
type Reach = policy.Reach

// The reaches, from the narrowest.
const (
	ReachNames  = policy.ReachNames
	ReachPublic = policy.ReachPublic
	ReachOpen   = policy.ReachOpen
)

// Options are the operator's choices, for every Session.
type Options struct {
	Reach Reach
	// PrivateRanges may be reached although they are not public. They open no cloud metadata
	// address, and only one that lies within 169.254.0.0/16 opens link-local ones.
	PrivateRanges []netip.Prefix
	// PrivateHosts lets a policy name hosts that are allowed although their addresses are private.
	PrivateHosts bool
	// InterceptAll intercepts HTTPS to every name, with a secret or without.
	InterceptAll bool
	// ResolverFiles, unless it is nil, returns the current resolv.conf and hosts, from a place that no Session can write.
	ResolverFiles func() (resolvConf, hosts string, _ error)

	readAhead *Service
}

// ReadAhead makes the Service that NewService will return, for a daemon that is about to leave the machine's root.
func (o *Options) ReadAhead(environ []string) (err error) {
	if o.readAhead, err = NewService(*o, environ); err == nil {
		go o.readAhead.roots.PEM() // takes milliseconds, for which the first Session would wait
	}
	return err
}

// A Service is what the networks of all Sessions share.
type Service struct {
	options        Options
	roots          *ca.Roots
	proxyVariables map[string]string

	mu sync.Mutex
	// resolverFiles is replaced, and never changed.
	resolverFiles *gatewaypb.ResolverFiles
}

// NewService reads the resolver's files and the trust roots, now and never
// again by their paths: root in a Session may be able to rewrite them. From environ it takes
// SSL_CERT_FILE, SSL_CERT_DIR and the variables that name proxies.
func NewService(options Options, environ []string) (*Service, error) {
	if options.readAhead != nil {
		return options.readAhead, nil
	}
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	resolvConf, resolvErr := readOptional("/etc/resolv.conf")
	hosts, hostsErr := readOptional("/etc/hosts")
	roots, rootsErr := ca.ReadRoots(env["SSL_CERT_FILE"], env["SSL_CERT_DIR"])
	proxyVariables := upstream.ProxyVariables(env)
	_, _, proxyErr := upstream.NewProxies(proxyVariables, roots)
	if err := cmp.Or(resolvErr, hostsErr, rootsErr, proxyErr); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	return &Service{
		options: options, roots: roots, proxyVariables: proxyVariables,
		resolverFiles: &gatewaypb.ResolverFiles{Version: 1, ResolvConf: resolvConf, Hosts: hosts},
	}, nil
}

func readOptional(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// ResolverFiles returns the latest that could be read, or only their version if that is knownVersion.
func (s *Service) ResolverFiles(knownVersion uint64) *gatewaypb.ResolverFiles {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read, last := s.options.ResolverFiles, s.resolverFiles; read != nil {
		if resolvConf, hosts, err := read(); err == nil && (resolvConf != string(last.GetResolvConf()) || hosts != string(last.GetHosts())) {
			s.resolverFiles = &gatewaypb.ResolverFiles{Version: last.GetVersion() + 1, ResolvConf: []byte(resolvConf), Hosts: []byte(hosts)}
		}
	}
	if s.resolverFiles.GetVersion() == knownVersion {
		return &gatewaypb.ResolverFiles{Version: knownVersion}
	}
	return s.resolverFiles
}

func (s *Service) bounds() policy.Bounds {
	return policy.Bounds{Reach: s.options.Reach, Private: s.options.PrivateRanges, PrivateHosts: s.options.PrivateHosts}
}

func (s *Service) settings() *gatewaypb.Settings {
	o := &s.options
	settings := &gatewaypb.Settings{
		Reach: int32(o.Reach), PrivateHosts: o.PrivateHosts, InterceptAll: o.InterceptAll,
		Roots: s.roots.PEM(), ProxyVariables: s.proxyVariables,
		ResolverFiles: s.ResolverFiles(0), FollowsResolverFiles: o.ResolverFiles != nil,
	}
	for _, opened := range o.PrivateRanges {
		settings.PrivateRanges = append(settings.PrivateRanges, opened.String())
	}
	return settings
}
