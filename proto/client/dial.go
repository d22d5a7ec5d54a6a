package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"
)

// connectPatience bounds the making of one connection, its TLS handshake included.
const connectPatience = 20 * time.Second

// An Endpoint is where a daemon listens, and what it takes to be let in.
type Endpoint struct {
	// URL is http://, https://, grpc:// or grpcs:// with a host and port, or
	// unix:///path for gRPC on a Unix socket.
	URL string
	// Token is the daemon's credential. A Unix socket needs none.
	Token string
	// TLS is for https and grpcs. Nil trusts the system's authorities.
	TLS *tls.Config
	// AllowPlaintext lets http and grpc reach beyond loopback, where the network can read the token.
	AllowPlaintext bool
	// Dialer, if set, makes each connection in place of the URL's address, and
	// answers for its privacy. With no URL, gRPC is spoken as on a Unix socket.
	Dialer func(context.Context) (net.Conn, error)
	// WindowBytes, unless it is zero, is how far a stream over gRPC can get ahead
	// of its reader. Otherwise that grows with the link's speed, up to 16 MiB.
	WindowBytes int32
}

// Dial greets a daemon that listens for HTTP or gRPC. ctx bounds only the greeting.
//
// The Device outlives its connections: a call that loses one fails with
// [ErrDisconnected], and the next makes another.
func Dial(ctx context.Context, endpoint Endpoint, options Options) (*Device, error) {
	address, err := endpoint.address()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(address.Scheme, "http") {
		return newDevice(ctx, newHTTP(address, endpoint), options)
	}
	return dialGRPC(ctx, address, endpoint, options)
}

// address checks the endpoint. No error quotes the URL, where someone may have put a secret.
func (e Endpoint) address() (*url.URL, error) {
	address, err := url.Parse(e.URL)
	if e.URL == "" && e.Dialer != nil {
		address = &url.URL{Scheme: "unix", Path: "/"}
	}
	switch {
	case err != nil:
		return nil, errors.New("the URL is malformed: write it like https://HOST:PORT")
	case address.User != nil, address.RawQuery != "", address.Fragment != "":
		return nil, errors.New("the URL must have no user, query or fragment: give the token apart from it")
	case strings.ContainsFunc(e.Token, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return nil, errors.New("the token must be one line, with no spaces or control characters")
	case e.TLS != nil && !usesTLS(address):
		return nil, errors.New("a certificate authority or other TLS setting needs an https:// or grpcs:// URL")
	}
	switch address.Scheme {
	case "unix":
		if address.Host != "" || address.Path == "" {
			return nil, errors.New("name a socket by its absolute path, as in unix:///run/envd.sock")
		}
	case "http", "https", "grpc", "grpcs":
		if address.Hostname() == "" || address.Path != "" && address.Path != "/" {
			return nil, fmt.Errorf("the URL must have a host and no path, as in %s://HOST:PORT", address.Scheme)
		}
		if !usesTLS(address) && !e.AllowPlaintext && e.Dialer == nil && !isLoopback(address.Hostname()) {
			return nil, fmt.Errorf("%[1]s:// would send the token in the clear to %[2]s, which is not loopback: use %[1]ss://, or allow plaintext on a private link",
				address.Scheme, address.Hostname())
		}
	default:
		return nil, errors.New("the URL must start with http://, https://, grpc://, grpcs:// or unix://")
	}
	return address, nil
}

func usesTLS(address *url.URL) bool { return address.Scheme == "https" || address.Scheme == "grpcs" }

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func errUnauthorized(token string) error {
	if token == "" {
		return errors.New("the daemon wants a token, and none was given")
	}
	return errors.New("the daemon refused the token: it must be what the daemon's credential file holds")
}

// errConnection tells a refusal, which another try would only repeat, from a lost connection.
func errConnection(cause error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return fmt.Errorf("the daemon's certificate is not trusted: %w", untrusted.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](cause); ok || errors.Is(cause, http.ErrSchemeMismatch) {
		return errors.New("the daemon does not speak TLS at this address")
	}
	return disconnected(cause)
}
