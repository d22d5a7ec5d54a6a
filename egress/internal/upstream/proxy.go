package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/policy"
)

const maxProxyResponse = 16 << 10

// A Proxy is one of the operator's outer proxies.
type Proxy struct {
	url     *url.URL
	port    uint16
	isSOCKS bool
	roots   *ca.Roots
	choose  func(*url.URL) (*url.URL, error)
}

// ProxyVariables returns those of env that NewProxies reads.
func ProxyVariables(env map[string]string) map[string]string {
	chosen := map[string]string{}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		chosen[name] = cmp.Or(env[name], env[strings.ToLower(name)])
	}
	return chosen
}

// NewProxies returns those for HTTPS and for plain HTTP, by the ProxyVariables. Either may be nil.
func NewProxies(variables map[string]string, roots *ca.Roots) (secure, plain *Proxy, _ error) {
	secure, secureErr := newProxy("HTTPS_PROXY", variables, roots)
	plain, plainErr := newProxy("HTTP_PROXY", variables, roots)
	return secure, plain, cmp.Or(secureErr, plainErr)
}

// newProxy returns the one that variable names, or else ALL_PROXY, less what NO_PROXY names. It is nil if there is none.
func newProxy(variable string, env map[string]string, roots *ca.Roots) (*Proxy, error) {
	if env[variable] == "" {
		variable = "ALL_PROXY"
	}
	address := env[variable]
	if address == "" {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// Not quoted: it may hold a password.
	errInvalid := errors.New(variable + " must be an http://, https:// or socks5:// URL with a host")
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil, errInvalid
	}
	usualPort, known := map[string]string{"http": "80", "https": "443", "socks": "1080", "socks5": "1080", "socks5h": "1080"}[u.Scheme]
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if err != nil || !known {
		return nil, errInvalid
	}
	config := httpproxy.Config{HTTPSProxy: address, NoProxy: env["NO_PROXY"]}
	return &Proxy{url: u, port: uint16(port), isSOCKS: strings.HasPrefix(u.Scheme, "socks"), roots: roots, choose: config.ProxyFunc()}, nil
}

// TakesRequests reports whether plain HTTP for target goes to p request by request. p may be nil.
func (p *Proxy) TakesRequests(target policy.Target) bool { return p.serves(target) && !p.isSOCKS }

// Login returns nil if p has none.
func (p *Proxy) Login() *url.Userinfo { return p.url.User }

func (p *Proxy) serves(target policy.Target) bool {
	if p == nil {
		return false
	}
	chosen, _ := p.choose(&url.URL{Scheme: "https", Host: target.String()}) // It fails only under CGI.
	return chosen != nil
}

func (p *Proxy) addresses(ctx context.Context, resolver *dns.Resolver) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(p.url.Hostname()); err == nil {
		return []netip.Addr{addr}, nil
	}
	return resolver.Lookup(ctx, strings.ToLower(strings.TrimSuffix(p.url.Hostname(), ".")))
}

func (p *Proxy) dial(ctx context.Context, addrs []netip.Addr) (net.Conn, error) {
	conn, err := dialFirst(ctx, "tcp", addrs, p.port)
	if err != nil {
		return nil, fmt.Errorf("outer proxy: %w", err)
	}
	if p.url.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: p.url.Hostname(), RootCAs: p.roots.Pool()})
	}
	return conn, nil
}

func (p *Proxy) tunnel(ctx context.Context, addrs []netip.Addr, target policy.Target) (net.Conn, error) {
	conn, err := p.dial(ctx, addrs)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if p.isSOCKS {
		err = p.connectBySOCKS(conn, target)
	} else {
		err = p.connect(conn, target)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("outer proxy: %w", err)
	}
	return conn, nil
}

// connect asks for target by name, as that is what proxies filter by.
func (p *Proxy) connect(conn net.Conn, target policy.Target) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	// Byte by byte, since what follows the head belongs to the tunnel.
	var head []byte
	for next := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && len(head) < maxProxyResponse; head = append(head, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), nil)
	if err != nil {
		return errors.New("its answer to CONNECT is not HTTP")
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered CONNECT with %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// connectBySOCKS asks for target by name too.
func (p *Proxy) connectBySOCKS(conn net.Conn, target policy.Target) error {
	var login *proxy.Auth
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		login = &proxy.Auth{User: user.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", p.url.Host, login, dialled{conn})
	if err == nil {
		_, err = socks.Dial("tcp", target.String())
	}
	return err
}

// dialled is a proxy.Dialer whose connection is made already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }
