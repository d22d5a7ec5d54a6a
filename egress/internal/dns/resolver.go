package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

const attempts = 2

// loopbackName means 127.0.0.1 of the daemon's machine, since to a Session localhost is its own.
// It is checked as any name of that address is.
const loopbackName = "host.sandbox.internal"

var errNoSuchHost = errors.New("no such host")

// A Resolver looks names up by the configuration that it is given. The one in package net
// would not do: it reads its files again, and root in a Session may write them.
type Resolver struct {
	servers []netip.AddrPort
	search  []string
	hosts   map[string][]netip.Addr
	// latest is nil unless Follow has been called.
	latest func() *Resolver
}

// NewResolver takes the text of resolv.conf and of hosts.
func NewResolver(resolvConf, hosts string) *Resolver {
	r := &Resolver{hosts: map[string][]netip.Addr{}}
	forEachEntry(resolvConf, func(key string, values []string) {
		switch key {
		case "nameserver":
			if addr, err := netip.ParseAddr(values[0]); err == nil {
				r.servers = append(r.servers, netip.AddrPortFrom(addr, Port))
			}
		case "search", "domain":
			r.search = values
		}
	})
	if r.servers == nil {
		r.servers = append(r.servers, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port))
	}
	forEachEntry("127.0.0.1 "+loopbackName+"\n"+hosts, func(key string, names []string) {
		if addr, err := netip.ParseAddr(key); err == nil {
			for _, name := range names {
				name = strings.ToLower(strings.TrimSuffix(name, "."))
				r.hosts[name] = append(r.hosts[name], addr)
			}
		}
	})
	return r
}

func forEachEntry(text string, visit func(key string, values []string)) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 {
			visit(fields[0], fields[1:])
		}
	}
}

// Lookup returns at least one address of a lower-case name, or an error. A name
// with a dot is tried as it is before the search domains, one without after them.
func (r *Resolver) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	r = r.current()
	if addrs := r.hosts[name]; addrs != nil {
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
		var addrs []netip.Addr
		if addrs, err = r.lookupBoth(ctx, candidates[i]); err == nil {
			return addrs, nil
		}
	}
	return nil, fmt.Errorf("cannot resolve %s: %w", name, err)
}

func (r *Resolver) lookupBoth(ctx context.Context, fqdn string) ([]netip.Addr, error) {
	name, err := dnsmessage.NewName(fqdn)
	if err != nil {
		return nil, errNoSuchHost
	}
	var (
		wg   sync.WaitGroup
		v6   []dnsmessage.Resource
		err6 error
	)
	wg.Go(func() { v6, err6 = r.ask(ctx, name, dnsmessage.TypeAAAA) })
	v4, err4 := r.ask(ctx, name, dnsmessage.TypeA)
	wg.Wait()
	if addrs := addressesIn(slices.Concat(v4, v6)); len(addrs) > 0 {
		return addrs, nil
	}
	return nil, cmp.Or(err4, err6, errNoSuchHost)
}

// ask tries the servers in turn, until one says what records there are.
func (r *Resolver) ask(ctx context.Context, name dnsmessage.Name, kind dnsmessage.Type) (answers []dnsmessage.Resource, err error) {
	question := dnsmessage.Question{Name: name, Type: kind, Class: dnsmessage.ClassINET}
	for _, server := range slices.Repeat(r.current().servers, attempts) {
		answers, err = exchange(ctx, "udp", server, question)
		if errors.Is(err, errTruncated) {
			answers, err = exchange(ctx, "tcp", server, question)
		}
		if err == nil {
			break
		}
	}
	return answers, err
}
