package apiserver

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/fleet"
)

const (
	// interpreterPort runs any code, so it is never public.
	interpreterPort = 49999
	// maxPortConnections, to each port of one sandbox, leave it streams for its commands.
	maxPortConnections = 32
)

// newPortTransport reaches the sandbox's loopback, and nothing else.
func newPortTransport(link *fleet.Link) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			to, err := netip.ParseAddrPort(hostPort)
			if err != nil {
				return nil, err
			}
			return link.Session.DialPort(ctx, to.Port())
		},
		DisableCompression: true, MaxConnsPerHost: maxPortConnections, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// forward passes r to a port, without the tokens. host, unless it is empty, replaces r's.
func (t *tenant) forward(w http.ResponseWriter, r *http.Request, to address, host string) (failure error) {
	port := strconv.Itoa(int(to.port))
	proxy := &httputil.ReverseProxy{
		Transport: t.ports, FlushInterval: -1,
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL.Scheme, out.URL.Host, out.URL.RawQuery = "http", "127.0.0.1:"+port, r.URL.RawQuery
			if request.SetXForwarded(); host != "" {
				out.Host = strings.ReplaceAll(host, "${PORT}", port)
			}
			for _, name := range []string{accessHeader, trafficHeader, idHeader, portHeader} {
				out.Header.Del(name)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
			failure = &problem{Code: http.StatusBadGateway, Message: "The sandbox is running but port is not open", SandboxID: to.id}
			refuse(w, r, failure)
		},
	}
	proxy.ServeHTTP(w, r)
	return failure
}
