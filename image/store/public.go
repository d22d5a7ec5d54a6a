package store

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"a13n-sandbox/proto/netclass"
)

// errNotPublic names no address, which would tell a stranger about this network.
var errNotPublic = errors.New("it lies at an address that is not public")

// publicOnly reaches neither this machine nor its neighbours, wherever a registry's answers lead.
type publicOnly struct{ direct, proxied http.RoundTripper }

func newPublicOnly() publicOnly {
	dialer := &net.Dialer{Timeout: 30 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !isOutside(to.Addr()) {
			return errNotPublic
		}
		return nil
	}}
	return publicOnly{
		direct:  &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 10 * time.Second},
		proxied: http.DefaultTransport,
	}
}

func (p publicOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if proxy, err := http.ProxyFromEnvironment(request); err == nil && proxy == nil {
		return p.direct.RoundTrip(request)
	}
	// Behind a proxy, it is common that only the proxy can resolve a name.
	addresses, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
	if slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !isOutside(address) }) {
		return nil, errNotPublic
	}
	return p.proxied.RoundTrip(request)
}

func isOutside(address netip.Addr) bool {
	own, err := net.InterfaceAddrs()
	return err == nil && netclass.IsPublic(address) && !slices.ContainsFunc(own, func(network net.Addr) bool {
		attached, ok := network.(*net.IPNet)
		return ok && attached.Contains(netclass.Canonical(address).AsSlice())
	})
}
