package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/inspect"
	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/secrets"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	httpPort = policy.HTTPPort
	// maxStreams is how many connections a Session has at once. More wait.
	maxStreams = 512
	// retryDelay spaces the retries of a socket that fails for want of
	// descriptors or memory.
	retryDelay = 50 * time.Millisecond
)

func (g *Gateway) acceptStreams(listener *net.TCPListener) {
	for g.ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil {
			g.pause()
			continue
		}
		g.streams <- struct{}{} // Close unblocks this too, by ending the connections that hold the slots
		g.running.Go(func() {
			g.serveStream(newClient(conn))
			<-g.streams
		})
	}
}

func (g *Gateway) pause() {
	select {
	case <-g.ctx.Done():
	case <-time.After(retryDelay):
	}
}

func isResolver(destination netip.AddrPort) bool {
	return destination == netip.AddrPortFrom(layout.Resolver(), dns.Port)
}

func (g *Gateway) serveStream(c *client) {
	defer c.Close()
	defer context.AfterFunc(g.ctx, c.reset)()
	if isResolver(c.destination) {
		g.serveDNS(c)
		return
	}
	target := g.targetOf(c.destination)
	f, err := g.admit(eipv1.EgressProtocol_TCP, target)
	if isUnlisted(err) {
		if err = g.hold(target, err); err == nil {
			f, err = g.admit(eipv1.EgressProtocol_TCP, target)
		}
	}
	if err != nil {
		if g.ctx.Err() == nil {
			c.refuse(target, g.deny(eipv1.EgressProtocol_TCP, target, err))
		}
		return
	}
	defer g.release(f)
	defer context.AfterFunc(f.ctx, c.reset)()
	if f.intercepted {
		err = g.intercept(f, c)
	} else if outer := g.outerFor(f, c); outer != nil {
		g.forward(f, c, outer)
	} else {
		err = g.relay(f, c)
	}
	// In a direct network, reset the connection if the server is down: an error page would look like the server's answer.
	if _, denied := errors.AsType[*policy.Denial](err); f.ctx.Err() != nil || err != nil && f.direct && !denied {
		c.reset()
	} else if err != nil {
		c.refuse(target, err)
	}
}

// relay passes bytes on unchanged. The caller reports a returned error to c.
func (g *Gateway) relay(f *flow, c *client) error {
	// A web client sends first, so it can be checked before the origin is dialled.
	// On other ports the client may be waiting for the server, so upload checks it later.
	if (!f.direct || g.policy.Load().DeniesHosts()) && isWeb(f.target.Port) && c.speaks() {
		if _, err := g.check(f, c.reader); err != nil {
			return err
		}
	}
	origin, err := g.dial(f)
	if err != nil {
		return err
	}
	defer origin.Close()
	defer context.AfterFunc(f.ctx, func() { origin.Close() })()

	var download sync.WaitGroup
	defer download.Wait()
	download.Go(func() {
		// Between two bare TCP connections, io.Copy splices.
		if _, err := io.Copy(c.TCPConn, origin); err == nil {
			_ = c.CloseWrite()
		} else if !errors.Is(err, net.ErrClosed) {
			c.reset() // a clean end would make a truncated download look complete
		}
	})
	err = g.upload(f, c, origin)
	if _, refused := errors.AsType[*policy.Denial](err); refused {
		origin.Close()
		return err
	}
	if err != nil {
		// One side has closed. If it is the origin, its last bytes may still be in flight.
		// If it is the client, the flow must not wait long for the origin.
		defer time.AfterFunc(lingerTime, func() { f.cancel(err) }).Stop()
	}
	if half, ok := origin.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	download.Wait()
	return nil
}

// upload sends origin what c says, checking each part that names a host.
func (g *Gateway) upload(f *flow, c *client, origin net.Conn) error {
	for {
		request, err := g.check(f, c.reader)
		if err != nil {
			return err
		}
		if request == nil {
			_, err := c.reader.WriteTo(origin)
			return err
		}
		if err := request.Forward(origin, c.reader); err != nil {
			return err
		}
	}
}

// check refuses a TLS hello, or a request on the HTTP port, that names another
// host than was dialled: one address often serves many. It consumes nothing,
// and returns the request if there is one.
func (g *Gateway) check(f *flow, r *bufio.Reader) (*inspect.Request, error) {
	switch {
	case f.direct || f.target.Name == "":
		return g.checkUnnamed(f, r)
	case speaksTLS(r, f.target.Port):
		name, err := inspect.ServerName(r)
		if err != nil {
			return nil, g.deny(f.protocol, f.target, policy.Deny("the TLS hello cannot be read"))
		}
		if name != "" && !f.target.IsCalled(name) {
			return nil, g.deny(f.protocol, f.target, policy.Deny("the TLS server name %+.255q is not the name that was dialled", name))
		}
		return nil, nil
	case f.target.Port != httpPort:
		return nil, nil
	}
	request, err := inspect.PeekRequest(r)
	if err != nil {
		err = policy.Deny("the HTTP request cannot be read")
	} else if request != nil {
		if err = f.target.CheckHost(request.Host); err == nil {
			err = secrets.CheckPlain(g.policy.Load(), request.Header)
		}
	}
	if err != nil {
		return nil, g.deny(eipv1.EgressProtocol_HTTP, f.target, err)
	}
	return request, nil
}

// checkUnnamed is check for a flow that may name any host but a denied one.
func (g *Gateway) checkUnnamed(f *flow, r *bufio.Reader) (request *inspect.Request, _ error) {
	current := g.policy.Load()
	if !current.DeniesHosts() || !isWeb(f.target.Port) {
		return nil, nil
	}
	var (
		host string
		err  error
	)
	if speaksTLS(r, f.target.Port) {
		host, err = inspect.ServerName(r)
	} else if request, err = inspect.PeekRequest(r); request != nil {
		host = request.Host
	}
	if err != nil {
		return nil, g.deny(f.protocol, f.target, policy.Deny("the host that it names cannot be read"))
	}
	if name, ok := policy.NameIn(host); ok {
		named := policy.Target{Name: name, Port: f.target.Port}
		if denial := current.CheckDenied(named); denial != nil {
			return nil, g.deny(f.protocol, named, denial)
		}
	}
	return request, nil
}
