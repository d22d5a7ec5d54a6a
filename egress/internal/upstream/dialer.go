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
	Private  policy.PrivateRanges
	Proxy    *Proxy // may be nil
}

// A Route is a way to a target that has passed the address checks.
type Route struct {
	network string
	target  policy.Target
	addrs   []netip.Addr // the proxy's, if there is one
	proxy   *Proxy
}

// Route finds the way to target over "tcp" or "udp". If any of its addresses is
// closed to Sessions, the error is a *policy.Denial.
func (d *Dialer) Route(ctx context.Context, network string, target policy.Target, isHTTPS bool) (*Route, error) {
	route := &Route{network: network, target: target, addrs: []netip.Addr{target.Addr}}
	var err error
	if target.Name != "" {
		route.addrs, err = d.Resolver.Lookup(ctx, target.Name)
	}
	for _, addr := range route.addrs {
		if err := d.Private.Check(addr); err != nil {
			return nil, err
		}
	}
	// Behind a proxy, it is common that only the proxy can resolve a name.
	if isHTTPS && d.Proxy.serves(target) {
		route.proxy = d.Proxy
		route.addrs, err = d.Proxy.addresses(ctx, d.Resolver)
	}
	if err != nil {
		return nil, err
	}
	return route, nil
}

// Dial returns a connection, which outlives ctx.
func (r *Route) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.proxy != nil {
		return r.proxy.tunnel(ctx, r.addrs, r.target)
	}
	return dialFirst(ctx, r.network, r.addrs, r.target.Port)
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
