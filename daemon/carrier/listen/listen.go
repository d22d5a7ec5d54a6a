// Package listen is what the carriers that Hosts dial have in common: the
// socket, TLS, the bearer credential, and limits on peers that have not shown it.
package listen

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/internal/credential"
	"a13n-sandbox/proto/usertext"
)

// The values of Options.PlaintextScope.
const (
	scopeLoopback    = "loopback"
	scopePrivateLink = "provider_private_link"
)

// refusalLogInterval keeps a peer without the credential from filling the log.
const refusalLogInterval = 10 * time.Second

// The reasons why Authenticate refuses.
var (
	ErrNoToken    = errors.New("the request has no bearer token")
	ErrWrongToken = errors.New("the bearer token is not the one in the daemon's credential file")
	ErrFull       = fmt.Errorf("%d connections are open already: close some, or reuse them", maxConnections)
)

// Options describe a TCP listener.
type Options struct {
	// Bind is a numeric address and port.
	Bind           string
	CredentialFile string
	// TLSCertFile and TLSKeyFile are both set, or else PlaintextScope is.
	TLSCertFile, TLSKeyFile string
	// PlaintextScope says what protects the credential in place of TLS: "loopback" or "provider_private_link".
	PlaintextScope string
	// CreateCredential makes CredentialFile if it is absent.
	CreateCredential bool
}

// A Listener drops each connection that does not pass Authenticate in time.
type Listener struct {
	net.Listener
	// Comparing digests hides the token's length too.
	tokenDigest [sha256.Size]byte
	log         *zap.Logger
	nextWarning atomic.Int64 // in Unix seconds
}

// TCP listens as options say. Under TLS it offers the one application protocol. The caller closes it.
func TCP(options Options, protocol string, log *zap.Logger) (*Listener, error) {
	address, err := options.check()
	if err != nil {
		return nil, err
	}
	var certificate tls.Certificate
	if options.TLSCertFile != "" {
		if certificate, err = options.keyPair(); err != nil {
			return nil, fmt.Errorf("cannot use the TLS certificate %s with the key %s: %w", options.TLSCertFile, options.TLSKeyFile, err)
		}
	}
	token, err := options.token()
	if err != nil {
		return nil, err
	}

	network := "tcp"
	if address.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take IPv6 too
	}
	socket, err := net.Listen(network, address.String()) // unlike ListenTCP, this takes [::] for 0.0.0.0 on a kernel without IPv6
	if err != nil {
		return nil, err
	}
	l := &Listener{Listener: &boundedListener{TCPListener: socket.(*net.TCPListener), patience: authenticationPatience}, tokenDigest: sha256.Sum256([]byte(token)), log: log}
	if options.TLSCertFile != "" {
		l.Listener = tls.NewListener(l.Listener, &tls.Config{
			Certificates: []tls.Certificate{certificate},
			NextProtos:   []string{protocol},
			MinVersion:   tls.VersionTLS12,
		})
	}
	return l, nil
}

// Principal names the Hosts that Authenticate lets in on carrier.
func (l *Listener) Principal(carrier string) audit.Principal {
	return audit.Bearer(carrier, l.tokenDigest)
}

func (o Options) check() (netip.AddrPort, error) {
	address, err := netip.ParseAddrPort(o.Bind)
	switch hasTLS := o.TLSCertFile != ""; {
	case err != nil:
		err = fmt.Errorf("cannot listen on %q: give a numeric address and a port, such as 127.0.0.1:8888", o.Bind)
	case o.CredentialFile == "":
		err = errors.New("a TCP listener needs a credential file")
	case hasTLS != (o.TLSKeyFile != ""):
		err = errors.New("TLS needs both a certificate file and a key file")
	case hasTLS && o.PlaintextScope != "":
		err = errors.New("a plaintext scope contradicts TLS: set one or the other")
	case !hasTLS && o.PlaintextScope != scopeLoopback && o.PlaintextScope != scopePrivateLink:
		err = fmt.Errorf("without TLS the credential travels in the clear: set a certificate and key, or the plaintext scope %s or %s", scopeLoopback, scopePrivateLink)
	case o.PlaintextScope == scopeLoopback && !address.Addr().IsLoopback():
		err = fmt.Errorf("the plaintext scope is %s, but %s is not a loopback address", scopeLoopback, address.Addr())
	}
	return address, err
}

func (o Options) keyPair() (tls.Certificate, error) {
	certificate, certificateErr := usertext.ReadFile(o.TLSCertFile)
	key, keyErr := usertext.ReadFile(o.TLSKeyFile)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

func (o Options) token() (string, error) {
	if o.CreateCredential {
		if err := credential.CreateIfAbsent(o.CredentialFile); err != nil {
			return "", err
		}
	}
	return credential.Read(o.CredentialFile)
}

// Authenticate checks a request's Authorization values, and on success marks its connection as authenticated.
// local is that connection's LocalAddr, which HTTP and gRPC both hand to a request.
func (l *Listener) Authenticate(local net.Addr, authorization []string) error {
	c := local.(localAddr).conn
	err := l.verify(authorization)
	if err == nil {
		err = c.admit()
	}
	if err == nil {
		return nil
	}
	now, next := time.Now(), l.nextWarning.Load()
	if now.Unix() >= next && l.nextWarning.CompareAndSwap(next, now.Add(refusalLogInterval).Unix()) {
		l.log.Warn("refused a request", zap.Stringer("peer", c.RemoteAddr()), zap.Error(err))
	}
	return err
}

func (l *Listener) verify(authorization []string) error {
	if len(authorization) == 0 {
		return ErrNoToken
	}
	token, ok := strings.CutPrefix(authorization[0], "Bearer ")
	if !ok {
		return ErrNoToken
	}
	digest := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(digest[:], l.tokenDigest[:]) != 1 || len(authorization) > 1 {
		return ErrWrongToken
	}
	return nil
}
