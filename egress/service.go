// Package egress is the only way out of a controlled Session's network
// namespace. It runs in the daemon, on sockets that package netns opened inside
// that namespace, so the policy, the secrets and the CA's key stay out of reach.
//
// Commands resolve an allowed name to a stand-in address. When they connect to
// it, the gateway knows the name again, decides, resolves it for real and dials.
package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/netip"
	"os"
	"strings"

	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/upstream"
	"a13n-sandbox/egress/netns"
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
	// ResolverFiles, unless it is nil, returns them as they are now, from where no Session can write.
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

// A Service is what all gateways share.
type Service struct {
	interceptAll bool
	roots        *ca.Roots
	dialer       upstream.Dialer
}

// NewService reads the resolver's files and the trust roots, now and never
// again by their paths: root in a Session may be able to rewrite them. From environ it takes
// SSL_CERT_FILE, SSL_CERT_DIR and the variables that name proxies.
//
// It also silences package log, where net/http quotes stray bytes from servers,
// which may have been sent a secret.
func NewService(options Options, environ []string) (*Service, error) {
	if options.readAhead != nil {
		return options.readAhead, nil
	}
	log.SetOutput(io.Discard)
	resolvConf, resolvErr := readOptional("/etc/resolv.conf")
	hosts, hostsErr := readOptional("/etc/hosts")
	if err := cmp.Or(resolvErr, hostsErr); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	resolver := dns.NewResolver(resolvConf, hosts)
	if options.ResolverFiles != nil {
		resolver.Follow(options.ResolverFiles)
	}
	return newService(options, environ, resolver)
}

func newService(options Options, environ []string, resolver *dns.Resolver) (*Service, error) {
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	roots, err := ca.ReadRoots(env["SSL_CERT_FILE"], env["SSL_CERT_DIR"])
	if err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	secure, secureErr := upstream.NewProxy("HTTPS_PROXY", env, roots)
	plain, plainErr := upstream.NewProxy("HTTP_PROXY", env, roots)
	if err := cmp.Or(secureErr, plainErr); err != nil {
		return nil, fmt.Errorf("egress: %w", err)
	}
	return &Service{
		interceptAll: options.InterceptAll,
		roots:        roots,
		dialer: upstream.Dialer{
			Resolver: resolver, Bounds: policy.Bounds{Reach: options.Reach, Private: options.PrivateRanges, PrivateHosts: options.PrivateHosts},
			Local: upstream.Recent(netns.LocalNetworks), HTTPSProxy: secure, HTTPProxy: plain,
		},
	}, nil
}

func readOptional(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}
