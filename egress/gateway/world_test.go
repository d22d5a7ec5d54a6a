package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/egress/netns"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	resolverIP      = "10.0.0.53"
	originIP        = "10.1.0.1" // in the range that the operator opened
	privateIP       = "10.2.0.1" // outside it
	token           = "s3cret/value+0123456789"
	trustBundlePath = "/run/a13n-envd/ca.pem"
	// patience only turns a hang into a failure.
	patience = time.Minute
)

// A world is the internet as the gateway sees it: a resolver and some origins.
type world struct {
	testing.TB
	authority  *ca.Authority // of the origins
	options    egress.Options
	environ    []string
	resolvConf string

	mu      sync.Mutex
	zone    map[string][]string
	queries []string
}

func newWorld(t testing.TB) *world {
	authority, err := ca.New()
	require.NoError(t, err)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	require.NoError(t, os.WriteFile(roots, authority.PEM(), 0o600))
	w := &world{
		TB:         t,
		authority:  authority,
		options:    egress.Options{PrivateRanges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}},
		environ:    []string{"SSL_CERT_FILE=" + roots},
		resolvConf: "nameserver " + resolverIP,
		zone:       map[string][]string{"ok.test": {originIP}, "other.test": {originIP}, "a.b.wild.test": {originIP}},
	}
	w.serveUDP(resolverIP+":53", w.resolve)
	return w
}

func (w *world) point(name string, addrs ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.zone[name] = addrs
}

func (w *world) asked() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.queries)
}

func (w *world) resolve(query []byte) []byte {
	var m dnsmessage.Message
	assert.NoError(w, m.Unpack(query))
	question := m.Questions[0]
	name := strings.TrimSuffix(question.Name.String(), ".")
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queries = append(w.queries, name)
	m.Response = true
	for _, addr := range w.zone[name] {
		switch question.Type {
		case dnsmessage.TypeTXT:
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.TXTResource{TXT: []string{addr}},
			})
		case dnsmessage.TypeSRV:
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.SRVResource{Target: dnsmessage.MustNewName(addr + "."), Port: 7},
			})
		case dnsmessage.TypeA:
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(addr).As4()},
			})
		}
	}
	response, err := m.Pack()
	assert.NoError(w, err)
	return response
}

func (w *world) serveUDP(address string, answer func([]byte) []byte) {
	conn, err := net.ListenPacket("udp", address)
	require.NoError(w, err)
	w.Cleanup(func() { conn.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(buffer[:n]), from)
		}
	}()
}

func (w *world) listen(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	require.NoError(w, err)
	w.Cleanup(func() { listener.Close() })
	return listener
}

func (w *world) serveTCP(address string, serve func(net.Conn)) {
	listener := w.listen(address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
}

// serveWeb serves HTTP and HTTPS, for every name, at originIP.
func (w *world) serveWeb(handler http.HandlerFunc) {
	plain := &http.Server{Handler: handler}
	secure := &http.Server{Handler: handler, TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return w.authority.Certificate(hello.ServerName)
		},
	}}
	port80, port443 := w.listen(originIP+":80"), w.listen(originIP+":443")
	go func() { _ = plain.Serve(port80) }()
	go func() { _ = secure.ServeTLS(port443, "", "") }()
	w.Cleanup(func() {
		plain.Close()
		secure.Close()
	})
}

func sayHello(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello from ", r.Host) }

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// A session is a captured namespace with its gateway.
type session struct {
	testing.TB
	*Gateway
	*egress.Network
	jobs      chan func() // run on a thread in the namespace
	questions chan posed
	onSending atomic.Pointer[func(host string)]

	log struct {
		sync.Mutex
		lines   []string
		failure error
	}
}

func allow(hosts ...string) *eipv1.EgressDestinations {
	return &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: hosts}}}
}

func public() *eipv1.EgressDestinations {
	return &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Public{}}
}

func tokenFor(hosts ...string) *eipv1.EgressSecret {
	return &eipv1.EgressSecret{Env: "TOK", Value: token, InjectHosts: hosts}
}

func (w *world) open(destinations *eipv1.EgressDestinations, secrets ...*eipv1.EgressSecret) *session {
	return w.openPolicy(&eipv1.EgressPolicy{Destinations: destinations, Secrets: secrets})
}

func (w *world) openPolicy(spec *eipv1.EgressPolicy) *session {
	service, err := egress.NewService(w.options, w.environ)
	require.NoError(w, err)
	s := &session{TB: w.TB, jobs: make(chan func()), questions: make(chan posed, 2*maxDeclined)}
	s.Network, err = service.NewNetwork(spec)
	require.NoError(w, err)
	setup, err := s.Setup()
	require.NoError(w, err)
	setup.Settings.ResolverFiles = &gatewaypb.ResolverFiles{ResolvConf: []byte(w.resolvConf)}
	s.Gateway, err = New(setup, daemonOf{s})
	require.NoError(w, err)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		for job := range s.jobs {
			job()
		}
	}()
	w.Cleanup(func() {
		s.Close()
		close(s.jobs)
		assert.NotContains(w, s.decisions(), token)
	})
	var sockets []*os.File
	s.inside(func() {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			sockets, err = netns.Capture()
		}
	})
	require.NoError(w, err)
	require.NoError(w, s.Start([SocketCount]*os.File(sockets)))
	return s
}

func (s *session) inside(job func()) {
	done := make(chan struct{})
	s.jobs <- func() {
		defer close(done)
		job()
	}
	<-done
}

// daemonOf is a session as its gateway's Daemon.
type daemonOf struct{ *session }

func (s daemonOf) Sending(_ context.Context, host string) {
	if hook := s.onSending.Load(); hook != nil {
		(*hook)(host)
	}
}

func (daemonOf) ResolverFiles(uint64) (*gatewaypb.ResolverFiles, error) {
	return nil, errors.ErrUnsupported
}

func (s daemonOf) Decided(d *eipv1.EgressDecision) error {
	_, err := egress.CheckDecision(d)
	assert.NoError(s, err, "the daemon would end this gateway")
	s.log.Lock()
	defer s.log.Unlock()
	line := fmt.Sprintf("%v %s:%d %t %s", d.Protocol, d.Host, d.Port, d.Allowed, d.Rule)
	if more := d.Request + d.Approver; more != "" {
		line += " (" + more + ")"
	}
	s.log.lines = append(s.log.lines, line+"\n")
	return s.log.failure
}

func (s *session) decisions() string {
	s.log.Lock()
	defer s.log.Unlock()
	return strings.Join(s.log.lines, "")
}

func (s *session) fixed() map[string]string {
	fixed, _ := s.Variables()
	return fixed
}

func (s *session) update(params *eipv1.EgressUpdateParams) {
	params.ExpectedRevision = s.Status().Revision
	_, err := s.Network.Update(params, s.Gateway.Update)
	require.NoError(s, err)
}

// resolver asks the Session's own, as a command would.
func (s *session) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		return s.dial(network, layout.ResolverText+":53")
	}}
}

// lookup asks the Session's resolver over "udp" or "tcp".
func (s *session) lookup(network, name string) (string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return s.dial(network, layout.ResolverText+":53")
	}}
	addrs, err := resolver.LookupNetIP(s.Context(), "ip4", name+".")
	if err != nil {
		return "", err
	}
	return addrs[0].String(), nil
}

// dial connects as a command would.
func (s *session) dial(network, address string) (conn net.Conn, err error) {
	host, port, _ := net.SplitHostPort(address)
	if net.ParseIP(host) == nil {
		if host, err = s.lookup("udp", host); err != nil {
			return nil, err
		}
	}
	s.inside(func() { conn, err = net.DialTimeout(network, net.JoinHostPort(host, port), patience) })
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (s *session) connect(network, address string) net.Conn {
	conn, err := s.dial(network, address)
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

// requireReset connects over TCP and sends text. The kernel reports a reset to one call only, which may be the dial, the write or the read.
func (s *session) requireReset(address, text string, why ...any) {
	s.Helper()
	conn, err := s.dial("tcp", address)
	if err == nil {
		defer conn.Close()
		_, err = roundTrip(conn, text)
	}
	require.ErrorIs(s, err, syscall.ECONNRESET, why...)
}

func (s *session) roots() *x509.CertPool {
	roots := x509.NewCertPool()
	require.True(s, roots.AppendCertsFromPEM(s.TrustFiles()[trustBundlePath]))
	return roots
}

func (s *session) client(http2 bool) *http.Client {
	transport := &http.Transport{
		DialContext:       func(_ context.Context, network, address string) (net.Conn, error) { return s.dial(network, address) },
		TLSClientConfig:   &tls.Config{RootCAs: s.roots()},
		ForceAttemptHTTP2: http2,
	}
	s.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// A reply is a response that has been read to its end.
type reply struct {
	*http.Response
	text string
	// reused says that an http.Transport sent the request over a connection that had carried another.
	reused bool
}

// fetch sends a GET with the given pairs of header names and values.
func fetch(t testing.TB, client *http.Client, url string, header ...string) reply {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	return send(t, client, request)
}

func send(t testing.TB, client *http.Client, request *http.Request) reply {
	var reused bool
	trace := &httptrace.ClientTrace{GotConn: func(conn httptrace.GotConnInfo) { reused = conn.Reused }}
	response, err := client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response, string(body), reused}
}

func (r reply) requireRefusal(t testing.TB, status int, reason string) {
	t.Helper()
	require.Equal(t, status, r.StatusCode, r.text)
	require.Contains(t, r.text, reason)
}

// roundTrip sends text and returns what one read brings back.
func roundTrip(conn net.Conn, text string) (string, error) {
	if _, err := io.WriteString(conn, text); err != nil {
		return "", err
	}
	buffer := make([]byte, 1<<16)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func requireEcho(t testing.TB, conn net.Conn) {
	t.Helper()
	got, err := roundTrip(conn, "ping")
	require.NoError(t, err)
	require.Equal(t, "ping", got)
}
