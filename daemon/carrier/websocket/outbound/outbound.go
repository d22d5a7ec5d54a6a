// Package outbound is how the daemon dials a Host, to pair or to serve: which
// certificates it trusts, which failures it retries, and how long it waits.
package outbound

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/usertext"
	"a13n-sandbox/proto/wsconn"
)

// Patience bounds one attempt to reach a Host.
const Patience = 10 * time.Second

// ParseURL accepts a Host's address with one of two schemes. Its errors do not
// quote the address, which could hold a password.
func ParseURL(text, plain, secure string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != plain && u.Scheme != secure || u.Hostname() == "":
		return nil, fmt.Errorf("must be a URL that starts with %s:// or %s://", secure, plain)
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return nil, errors.New("must have no user name, password, query or fragment")
	}
	if _, err := netip.ParseAddrPort("0.0.0.0:" + u.Port()); err != nil && u.Port() != "" {
		return nil, errors.New("must have a port below 65536")
	}
	return u, nil
}

// IsLoopback reports whether u names this machine.
func IsLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && address.IsLoopback()
}

// NewTransport trusts the system's roots and those in caFile, if one is named.
func NewTransport(caFile string) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy: tunnel,
		// A dial outlives the request that began it, so it needs limits of its own.
		DialContext:            (&net.Dialer{Timeout: Patience}).DialContext,
		TLSHandshakeTimeout:    Patience,
		IdleConnTimeout:        3 * Patience,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
	}
	if caFile == "" {
		return transport, nil
	}
	certificates, err := usertext.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read the CA file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("the CA file %s holds no certificate in PEM form", caFile)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}

// tunnel honours HTTPS_PROXY and NO_PROXY. Without TLS a proxy would see the credential.
func tunnel(request *http.Request) (*url.URL, error) {
	if request.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// Assess reports whether an attempt to reach host may succeed later, and returns
// its error with the likely remedy.
func Assess(host *url.URL, err error) (transient bool, explained error) {
	status, answered := errors.AsType[wsconn.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, otherName := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case answered && status/100 == 3:
		return false, fmt.Errorf("%w, but a redirect is never followed, as it would take the credential elsewhere: give the Host's final URL", err)
	case answered:
		return slices.Contains([]wsconn.StatusError{
			http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests, http.StatusInternalServerError,
			http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		}, status), err
	case otherName:
		return false, fmt.Errorf("the Host's certificate is for another name: %s; "+
			"put a name that it has in the URL, or give the Host a certificate for %s", Printable(err.Error()), host.Hostname())
	case isInvalid && invalid.Reason == x509.Expired:
		return false, fmt.Errorf("the Host's certificate is out of date: %s; renew it, or correct this machine's clock", Printable(err.Error()))
	case untrusted:
		return false, fmt.Errorf("the Host's certificate is not trusted: %s; if a private CA signed it, "+
			"name that with connect's --ca-file or A13N_ENVD_REVERSE_WS_CA_FILE", Printable(err.Error()))
	case refusedHandshake(err):
		return false, fmt.Errorf("the Host refused the TLS handshake, as it would if it demands a client certificate: %w", err)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return false, fmt.Errorf("the Host does not speak TLS on that port: %w", err)
	case errors.Is(err, unix.ECONNREFUSED) && IsLoopback(host) && InContainer():
		return true, fmt.Errorf("%w; inside a container, %s is the container itself: "+
			"run it with `--network host`, or give the Host's https URL", err, host.Hostname())
	default:
		return !errors.Is(err, wsconn.ErrProtocol), err
	}
}

// refusedHandshake recognises a TLS alert, for which crypto/tls has no exported type. It excludes "internal error", which may be temporary.
func refusedHandshake(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && !strings.HasSuffix(alert.Error(), "internal error")
}

// Printable replaces what a terminal would obey rather than show.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// InContainer looks for the marks of Docker, Podman, systemd-nspawn and Kubernetes.
func InContainer() bool {
	return os.Getenv("container") != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != "" ||
		slices.ContainsFunc([]string{"/.dockerenv", "/run/.containerenv"}, func(path string) bool {
			_, err := os.Lstat(path)
			return err == nil
		})
}
