// Package upstream makes the gateway's own connections.
package upstream

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/policy"
)

const (
	dialTimeout = 30 * time.Second
	// headStart is how long one address is tried alone before the next joins it.
	headStart    = 250 * time.Millisecond
	maxAddresses = 8
)

// A Dialer resolves a target, checks its addresses, and dials those very ones.
type Dialer struct {
	Resolver *dns.Resolver
	Bounds   policy.Bounds
	// Local lists the networks of the daemon and its neighbours.
	Local func() ([]netip.Prefix, error)
	// Either may be nil.
	HTTPSProxy, HTTPProxy *Proxy
}

// HasProxy reports whether any traffic may go through one.
func (d *Dialer) HasProxy() bool { return d.HTTPSProxy != nil || d.HTTPProxy != nil }

// A Kind is what a connection will carry.
type Kind int

// The kinds. The first two go through no proxy.
const (
	TCP Kind = iota
	UDP
	HTTPS
	// RawHTTP is the bytes of a connection to the HTTP port.
	RawHTTP
	// HTTP is requests for an HTTPProxy that takes them. The connection is to the proxy itself.
	HTTP
)

// A Route is a way to a target that has passed the address checks.
type Route struct {
	kind   Kind
	target policy.Target
	addrs  []netip.Addr // the proxy's, if there is one
	proxy  *Proxy
	// Addresses are the target's own. Behind a proxy they may be unknown.
	Addresses []netip.Addr
}

// Route finds the way to target. If any of its addresses is closed to what basis allows, the error is a *policy.Denial.
func (d *Dialer) Route(ctx context.Context, kind Kind, target policy.Target, basis policy.Basis) (*Route, error) {
	route := &Route{kind: kind, target: target, proxy: d.proxyFor(kind, target)}
	var err error
	switch {
	case target.Name == "":
		route.Addresses = []netip.Addr{target.Addr}
	case route.proxy != nil:
		// Behind a proxy, it is common that only the proxy can resolve a name.
		route.Addresses = d.Resolver.QuickLookup(ctx, target.Name)
	default:
		route.Addresses, err = d.Resolver.Lookup(ctx, target.Name)
	}
	for _, addr := range route.Addresses {
		if denial := d.Bounds.CheckFor(basis, addr, d.Local); denial != nil {
			return nil, denial
		}
	}
	if route.addrs = route.Addresses; route.proxy != nil {
		route.addrs, err = route.proxy.addresses(ctx, d.Resolver)
	}
	if err != nil {
		return nil, err
	}
	return route, nil
}

func (d *Dialer) proxyFor(kind Kind, target policy.Target) *Proxy {
	switch {
	case kind == HTTPS && d.HTTPSProxy.serves(target):
		return d.HTTPSProxy
	case kind == HTTP, kind == RawHTTP && d.HTTPProxy.serves(target) && d.HTTPProxy.isSOCKS:
		return d.HTTPProxy
	default:
		return nil
	}
}

// Dial returns a connection, which outlives ctx.
func (r *Route) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch {
	case r.kind == UDP:
		return dialFirst(ctx, "udp", r.addrs, r.target.Port)
	case r.proxy == nil:
		return dialFirst(ctx, "tcp", r.addrs, r.target.Port)
	case r.kind == HTTP:
		return r.proxy.dial(ctx, r.addrs)
	default:
		return r.proxy.tunnel(ctx, r.addrs, r.target)
	}
}

// dialFirst returns a connection to whichever address answers first, so that a
// dead one costs a moment and not a timeout.
func dialFirst(ctx context.Context, network string, addrs []netip.Addr, port uint16) (winner net.Conn, err error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(addrs) > maxAddresses {
		// IPv6 comes last, and may be all that this machine has.
		addrs = append(addrs[:maxAddresses-1:maxAddresses-1], addrs[len(addrs)-1])
	}
	outcomes := make(chan outcome)
	for pending := 0; pending > 0 || len(addrs) > 0; {
		var impatience <-chan time.Time
		if len(addrs) > 0 {
			address := netip.AddrPortFrom(addrs[0], port).String()
			go func() {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				outcomes <- outcome{conn, err}
			}()
			addrs, pending, impatience = addrs[1:], pending+1, time.After(headStart)
		}
		select {
		case <-impatience:
		case o := <-outcomes:
			pending--
			switch {
			case o.err != nil:
				err = cmp.Or(err, o.err)
			case winner != nil:
				o.conn.Close()
			default:
				winner, addrs = o.conn, nil
				cancel()
			}
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, err
}
