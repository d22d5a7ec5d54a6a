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

	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/policy"
)

const maxProxyResponse = 16 << 10

// A Proxy is the operator's outer proxy for HTTPS.
type Proxy struct {
	url    *url.URL
	port   uint16
	roots  *ca.Roots
	choose func(*url.URL) (*url.URL, error)
}

// NewProxy takes the values of HTTPS_PROXY and NO_PROXY. It returns nil if the
// first is empty.
func NewProxy(address, exceptions string, roots *ca.Roots) (*Proxy, error) {
	if address == "" {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// Not quoted: it may hold a password.
	errInvalid := errors.New("HTTPS_PROXY must be an http:// or https:// URL with a host")
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil, errInvalid
	}
	usualPort, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if err != nil || !known {
		return nil, errInvalid
	}
	config := httpproxy.Config{HTTPSProxy: address, NoProxy: exceptions}
	return &Proxy{url: u, port: uint16(port), roots: roots, choose: config.ProxyFunc()}, nil
}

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

func (p *Proxy) tunnel(ctx context.Context, addrs []netip.Addr, target policy.Target) (net.Conn, error) {
	conn, err := dialFirst(ctx, "tcp", addrs, p.port)
	if err != nil {
		return nil, fmt.Errorf("outer proxy: %w", err)
	}
	if p.url.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: p.url.Hostname(), RootCAs: p.roots.Pool()})
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = p.connect(conn, target)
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
