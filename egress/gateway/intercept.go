package gateway

import (
	"context"
	"fmt"
	"net"
	"sync"

	"a13n-sandbox/egress/internal/inspect"
	"a13n-sandbox/egress/internal/intercept"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxOrigins bounds a Session's connections for intercepted requests. One
// HTTP/2 client needs many if its origin speaks only HTTP/1.
const maxOrigins = 2 * maxStreams

// intercept forwards c's requests, and terminates its TLS if it has any. The caller reports a returned error to c.
func (g *Gateway) intercept(f *flow, c *client) error {
	if !inspect.IsTLS(c.reader) {
		return g.interceptPlain(f, c)
	}
	if _, err := g.check(f, c.reader); err != nil {
		return err
	}
	certificate, err := g.authority.Certificate(f.target.Name)
	if err != nil {
		return err
	}
	proxy := g.newProxy(f, c)
	proxy.Certificate, proxy.Roots = certificate, g.roots.Pool()
	proxy.Serve(f.ctx, proxiedClient{c, f})
	return nil
}

func (g *Gateway) interceptPlain(f *flow, c *client) error {
	if c.reader.Buffered() == 0 {
		return nil // it closed without sending anything
	}
	if g.needsTLS(f.target) {
		return g.deny(f.protocol, f.target, policy.Deny("this host and port take HTTPS only"))
	}
	if request, _ := inspect.PeekRequest(c.reader); request == nil {
		return g.deny(f.protocol, f.target, policy.Deny("only request rules allow this host, and this is no HTTP request"))
	}
	g.forward(f, c, g.outerFor(f, c))
	return nil
}

// outerFor returns nil unless c speaks plain HTTP, and the operator has a proxy that takes its requests.
func (g *Gateway) outerFor(f *flow, c *client) *intercept.Outer {
	outer := g.dialer.HTTPProxy
	if f.target.Port != httpPort || !outer.TakesRequests(f.target) || !c.speaks() {
		return nil
	}
	if request, _ := inspect.PeekRequest(c.reader); request == nil {
		return nil
	}
	return &intercept.Outer{Login: outer.Login()}
}

// forward passes on c's plain requests, to outer unless that is nil.
func (g *Gateway) forward(f *flow, c *client, outer *intercept.Outer) {
	proxy := g.newProxy(f, c)
	f.plain, f.forwarded, proxy.Outer = true, outer != nil, outer
	proxy.Serve(f.ctx, proxiedClient{c, f})
}

// A proxiedClient is reset as soon as a Proxy uses it after its flow is cut.
// The Proxy learns of the cut too, and could otherwise be first to end the response or close the connection cleanly.
type proxiedClient struct {
	*client
	flow *flow
}

func (c proxiedClient) Write(p []byte) (int, error) {
	c.resetIfCut()
	return c.client.Write(p)
}

func (c proxiedClient) Close() error {
	c.resetIfCut()
	return c.client.Close()
}

func (c proxiedClient) resetIfCut() {
	if c.flow.ctx.Err() != nil {
		c.reset()
	}
}

func (g *Gateway) newProxy(f *flow, c *client) *intercept.Proxy {
	return &intercept.Proxy{
		Target:    f.target,
		ScrubsAll: g.interceptAll,
		Decide: func() (*policy.Policy, policy.Permit, error) {
			g.mu.Lock()
			defer g.mu.Unlock()
			permit, denial := g.decideAgain(f)
			return g.policy.Load(), permit, denial
		},
		Dial:    func() (net.Conn, error) { return g.dialCounted(f) },
		Reset:   c.reset,
		Sending: func(ctx context.Context) { g.daemon.Sending(ctx, f.target.Host()) },
		Record: func(permit policy.Permit, request string, denial error) error {
			return g.record(eipv1.EgressProtocol_HTTP, f.target, permit, request, denial)
		},
	}
}

// dialCounted returns a connection that ends with f at the latest.
func (g *Gateway) dialCounted(f *flow) (net.Conn, error) {
	if g.origins.Add(1) > maxOrigins {
		g.origins.Add(-1)
		return nil, fmt.Errorf("the Session already has %d connections to intercepted hosts", maxOrigins)
	}
	conn, err := g.dial(f)
	if err != nil {
		g.origins.Add(-1)
		return nil, err
	}
	end := sync.OnceFunc(func() {
		conn.Close()
		g.origins.Add(-1)
	})
	return &countedConn{conn, end, context.AfterFunc(f.ctx, end)}, nil
}

type countedConn struct {
	net.Conn
	end    func()
	detach func() bool
}

func (c *countedConn) Close() error {
	c.detach()
	c.end()
	return nil
}
