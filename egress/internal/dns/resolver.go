package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// ipv6Grace is how long IPv6 addresses are waited for once there are IPv4 ones. Some servers drop the question.
const ipv6Grace = 250 * time.Millisecond

var errNoSuchHost = errors.New("no such host")

// A Resolver looks names up by the configuration that it is given. The one in package net
// would not do: it reads its files again, and root in a Session may write them.
type Resolver struct {
	settings
	memory memory
	// latest is nil unless Follow has been called.
	latest func() *Resolver
}

// NewResolver takes the text of resolv.conf and of hosts.
func NewResolver(resolvConf, hosts string) *Resolver {
	return &Resolver{settings: parseSettings(resolvConf, hosts)}
}

// Lookup returns at least one address of a lower-case name, or an error. A name
// with a dot is tried as it is before the search domains, one without after them.
func (r *Resolver) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	r = r.current()
	if addrs := r.hosts[name]; addrs != nil {
		return addrs, nil
	}
	if addrs := r.memory.recall(name); addrs != nil {
		return addrs, nil
	}
	var candidates []string
	for _, domain := range r.search {
		if domain = strings.Trim(domain, "."); domain != "" {
			candidates = append(candidates, name+"."+domain+".")
		}
	}
	if strings.Contains(name, ".") {
		candidates = slices.Insert(candidates, 0, name+".")
	} else {
		candidates = append(candidates, name+".")
	}
	err := errNoSuchHost
	for i := 0; i < len(candidates) && errors.Is(err, errNoSuchHost); i++ {
		var found addresses
		if found, err = r.lookupBoth(ctx, candidates[i]); err == nil {
			r.memory.keep(name, found)
			return found.addrs, nil
		}
	}
	return nil, fmt.Errorf("cannot resolve %s: %w", name, err)
}

// QuickLookup is Lookup for a caller that can do without the answer. It returns nil if none comes soon.
func (r *Resolver) QuickLookup(ctx context.Context, name string) []netip.Addr {
	r = r.current()
	ctx, cancel := context.WithTimeout(ctx, r.memory.quickPatience(name))
	defer cancel()
	addrs, err := r.Lookup(ctx, name)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		r.memory.noteSilence(name)
	}
	return addrs
}

func (r *Resolver) lookupBoth(ctx context.Context, fqdn string) (addresses, error) {
	name, err := dnsmessage.NewName(fqdn)
	if err != nil {
		return addresses{}, errNoSuchHost
	}
	var (
		wg   sync.WaitGroup
		v6   []dnsmessage.Resource
		err6 error
	)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !r.noIPv6 {
		wg.Go(func() { v6, err6 = r.ask(ctx, name, dnsmessage.TypeAAAA) })
	}
	v4, err4 := r.ask(ctx, name, dnsmessage.TypeA)
	if len(addressesIn(v4)) > 0 {
		defer time.AfterFunc(ipv6Grace, cancel).Stop()
	}
	wg.Wait()
	answers := slices.Concat(v4, v6)
	if addrs := addressesIn(answers); len(addrs) > 0 {
		return addresses{addrs, time.Now().Add(lifeOf(answers, err4 == nil && err6 == nil))}, nil
	}
	return addresses{}, cmp.Or(err4, err6, errNoSuchHost)
}

// ask tries the servers in turn, until one says what records there are.
func (r *Resolver) ask(ctx context.Context, name dnsmessage.Name, kind dnsmessage.Type) (answers []dnsmessage.Resource, err error) {
	r = r.current()
	question, first, timedOut := dnsmessage.Question{Name: name, Type: kind, Class: dnsmessage.ClassINET}, r.memory.firstServer(), false
	for try := range r.attempts * len(r.servers) {
		server := (first + try) % len(r.servers)
		if answers, err = r.askServer(ctx, r.servers[server], question); err == nil {
			r.memory.noteAnswer(server, timedOut)
		}
		if err == nil || ctx.Err() != nil {
			break
		}
		timedOut = timedOut || os.IsTimeout(err)
	}
	return answers, err
}

func (r *Resolver) askServer(ctx context.Context, server netip.AddrPort, question dnsmessage.Question) ([]dnsmessage.Resource, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if !r.tcpOnly {
		if answers, err := exchange(ctx, "udp", server, question); !errors.Is(err, errTruncated) {
			return answers, err
		}
	}
	return exchange(ctx, "tcp", server, question)
}
