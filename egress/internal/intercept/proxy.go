// Package intercept forwards the requests of one connection that the policy allows, with secrets
// put in on the way out and taken out on the way back. Those of a plain HTTP connection get no
// secret, and may go to an outer proxy.
package intercept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/egress/internal/policy"
)

const (
	handshakeTimeout = 30 * time.Second
	originIdle       = 90 * time.Second
	continueTimeout  = time.Second
	readBuffer       = 32 << 10
	maxHead          = 256 << 10
	maxRequests      = 100 // at once, over HTTP/2
)

// A Proxy serves one client connection. It has its own connections to the origin, so that cutting the client's cuts those too.
type Proxy struct {
	Target policy.Target
	// Certificate and Roots are nil if the connection is plain HTTP. Only then may Outer be set.
	Certificate *tls.Certificate
	Roots       *x509.CertPool
	Outer       *Outer
	// ScrubsAll looks for secrets in the responses of a host that has none bound to it too.
	ScrubsAll bool
	// Decide returns the policy in force, and what it says of the connection.
	Decide func() (*policy.Policy, policy.Permit, error)
	// Dial connects to Target, or to Outer. What it returns must close when Serve's context ends.
	Dial func() (net.Conn, error)
	// Reset ends the client's connection with an error at its end.
	Reset func()
	// Record reports a request's permit or denial. It may go on if the result is nil.
	// request is empty unless request rules decided.
	Record func(permit policy.Permit, request string, denial error) error
	// Sending is called, and waited for, before each request, and each message of the client's WebSocket, is passed on.
	Sending func(context.Context)

	transport *http.Transport
	// busy is read-locked by each request. Serve write-locks it when it ends, which waits for those requests and refuses later ones.
	busy sync.RWMutex
}

// Serve returns when conn has closed and its requests have ended.
func (p *Proxy) Serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.transport = p.newTransport(ctx, "h2", "http/1.1")
	defer p.transport.CloseIdleConnections()

	listener := &singleListener{conn: conn, done: make(chan struct{})}
	finish := sync.OnceFunc(func() { close(listener.done) })
	server := &http.Server{
		Handler:        http.HandlerFunc(p.serveRequest),
		HTTP2:          &http.HTTP2Config{MaxConcurrentStreams: maxRequests},
		MaxHeaderBytes: maxHead,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				finish()
			}
		},
		DisableGeneralOptionsHandler: true,
	}
	// Either ends with the listener's error.
	if p.isPlain() {
		_ = server.Serve(listener)
	} else {
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*p.Certificate}}
		_ = server.ServeTLS(listener, "", "")
	}
	p.busy.Lock()
}

func (p *Proxy) isPlain() bool { return p.Certificate == nil }

// newTransport offers an origin those protocols.
func (p *Proxy) newTransport(ctx context.Context, protocols ...string) *http.Transport {
	transport := &http.Transport{
		DisableCompression:     true,
		MaxConnsPerHost:        maxRequests,
		MaxIdleConnsPerHost:    maxRequests,
		MaxResponseHeaderBytes: maxHead,
		IdleConnTimeout:        originIdle,
		ExpectContinueTimeout:  continueTimeout,
		ReadBufferSize:         readBuffer,
	}
	if p.Outer != nil {
		// Dial has the address, and does TLS if the proxy wants it.
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "outer-proxy", User: p.Outer.Login})
	}
	if p.isPlain() {
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return p.dial() }
	} else {
		transport.ForceAttemptHTTP2 = slices.Contains(protocols, "h2")
		transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return p.dialTLS(ctx, protocols...) }
	}
	return transport
}

func (p *Proxy) dial() (net.Conn, error) {
	conn, err := p.Dial()
	if err != nil {
		return nil, &explained{err}
	}
	return conn, nil
}

func (p *Proxy) dialTLS(ctx context.Context, protocols ...string) (net.Conn, error) {
	conn, err := p.dial()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{ServerName: p.Target.Name, RootCAs: p.Roots, NextProtos: protocols})
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, &explained{err}
	}
	return secured, nil
}

// An explained error arose before any secret was sent, so its text may be shown.
type explained struct{ error }

func (e *explained) Unwrap() error { return e.error }

// Explain returns the status and the line that tell a command why its request
// to target got no answer.
func Explain(target policy.Target, cause error) (status int, body string) {
	if denial, ok := errors.AsType[*policy.Denial](cause); ok {
		return http.StatusForbidden, fmt.Sprintf("a13n-envd: egress to %s is denied: %s", target, denial)
	}
	return http.StatusBadGateway, fmt.Sprintf("a13n-envd: egress to %s failed: %s", target, cause)
}

// A singleListener yields one connection, and fails once that is done with.
type singleListener struct {
	conn     net.Conn
	accepted bool
	done     chan struct{}
}

func (l *singleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *singleListener) Close() error   { return nil }
