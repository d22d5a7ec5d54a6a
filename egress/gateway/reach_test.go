package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// neighbourIP is not private, and is on a network of the gateway's own.
const neighbourIP = "11.0.0.2"

func TestEachReachGoesAsFarAsItSays(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(":7", echo)
	for _, address := range []string{originIP, privateIP, neighbourIP, "127.0.0.1"} {
		w.serveUDP(address+":7", func(datagram []byte) []byte { return datagram })
	}
	w.point("private.test", privateIP)
	w.point("neighbour.test", neighbourIP)
	w.point("loopback.test", "127.0.0.1")
	hosts := []string{"ok.test", originIP, "private.test", privateIP, "neighbour.test", neighbourIP, "loopback.test"}
	for reach, reached := range map[egress.Reach][]string{egress.ReachNames: hosts[:1], egress.ReachPublic: hosts[:2], egress.ReachOpen: hosts} {
		w.options.Reach = reach
		s := w.open(public())
		for _, host := range hosts {
			for _, network := range []string{"tcp", "udp"} {
				conn, err := s.dial(network, host+":7")
				if err == nil {
					_, err = roundTrip(conn, "\x00")
					conn.Close()
				}
				assert.Equal(t, slices.Contains(reached, host), err == nil, "reach %d, %s to %s: %v", reach, network, host, err)
			}
		}
		assert.Equal(t, reach != egress.ReachOpen, strings.Contains(s.decisions(), "a neighbour's address"))
		s.requireReset("29.213.200.1:7", "\x00")

		s.update(&eipv1.EgressUpdateParams{Destinations: allow("neighbour.test")})
		requireEcho(t, s.connect("tcp", "neighbour.test:7"))
		s.requireReset(originIP+":7", "\x00", "no reach widens a list")
	}
}

func TestADirectNetworkHasRealLookupsAndUntouchedBytes(t *testing.T) {
	w := newWorld(t)
	w.options.Reach = egress.ReachPublic
	w.serveWeb(sayHello)
	long := slices.Repeat([]string{strings.Repeat("x", 200)}, 4)
	w.point("long.test", long...)
	s := w.open(public())

	_, err := s.lookup("udp", "missing.test")
	require.ErrorContains(t, err, "no such host")
	for name, want := range map[string][]string{"ok.test.": {originIP}, "long.test.": long} {
		texts, err := s.resolver().LookupTXT(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, want, texts)
	}
	require.Equal(t, "hello from other.test", fetch(t, s.client(false), "http://ok.test/", "Host", "other.test").text)
	response, err := s.client(false).Get("http://ok.test:8080/")
	if err == nil {
		response.Body.Close()
	}
	require.Error(t, err, "nothing listens there")
	fixed, defaults := s.Variables()
	require.Empty(t, fixed)
	require.Equal(t, trustBundlePath, defaults["SSL_CERT_FILE"])

	unchecked := s.connect("tcp", "ok.test:80")
	_, err = roundTrip(unchecked, "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
	require.NoError(t, err)
	s.update(&eipv1.EgressUpdateParams{Destinations: allow("ok.test")})
	_, err = io.ReadAll(unchecked)
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestPlainHTTPGoesToTheOuterProxyAsRequestsForTheHostDialled(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	outer := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Basic bWU6cHc=", r.Header.Get("Proxy-Authorization"))
		if r.URL.Path == "/error" {
			http.Error(w, r.Header.Get("Proxy-Authorization"), http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, "proxied ", r.RequestURI)
	})}
	listener := w.listen(privateIP + ":3128")
	go func() { _ = outer.Serve(listener) }()
	defer outer.Close()
	w.point("inner.test", privateIP)
	w.options.Reach, w.environ = egress.ReachPublic, append(w.environ, "http_proxy=me:pw@"+privateIP+":3128", "NO_PROXY=other.test")
	s := w.open(public())

	client := s.client(false)
	for _, url := range []string{"http://only-the-proxy-knows.test/a%2Bb?c=d", "http://" + originIP + "/"} {
		require.Equal(t, "proxied "+url, fetch(t, client, url).text)
	}
	require.Equal(t, "hello from other.test", fetch(t, client, "http://other.test/").text)
	require.Equal(t, "Basic *\n", fetch(t, client, "http://ok.test/error").text)
	fetch(t, client, "http://inner.test/").requireRefusal(t, http.StatusForbidden, "private address")
	for _, head := range []string{
		"GET / HTTP/1.1\r\nHost: inner.test", "GET / HTTP/1.1\r\nHost: ok.test:22", "GET http://inner.test/ HTTP/1.1\r\nHost: ok.test",
		"GET x:http://inner.test/ HTTP/1.1\r\nHost: ok.test", "CONNECT ok.test:80 HTTP/1.1\r\nHost: ok.test", "TRACE / HTTP/1.1\r\nHost: ok.test",
	} {
		got, err := roundTrip(s.connect("tcp", "ok.test:80"), head+"\r\n\r\n")
		require.NoError(t, err)
		require.Contains(t, got, " 403 ", head)
	}
}

func TestTheWebGoesThroughASOCKSProxy(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	w.serveTCP(privateIP+":1080", func(conn net.Conn) {
		const greeting, request, port = 3, 4, 2 // their sizes
		from := bufio.NewReader(conn)
		_, _ = from.Discard(greeting)
		fmt.Fprint(conn, "\x05\x00")
		_, _ = from.Discard(request)
		size, _ := from.ReadByte()
		target := make([]byte, size+port)
		_, _ = io.ReadFull(from, target)
		assert.Equal(t, "only-the-proxy-knows.test", string(target[:size]))
		origin, err := net.Dial("tcp", net.JoinHostPort(originIP, fmt.Sprint(int(target[size])<<8|int(target[size+1]))))
		if !assert.NoError(t, err) {
			return
		}
		fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		go func() {
			_, _ = io.Copy(origin, from)
			origin.Close()
		}()
		_, _ = io.Copy(conn, origin)
	})
	w.environ = append(w.environ, "all_proxy=socks5://"+privateIP)
	client := w.open(public()).client(false)
	for _, scheme := range []string{"http", "https"} {
		require.Equal(t, "hello from only-the-proxy-knows.test", fetch(t, client, scheme+"://only-the-proxy-knows.test/").text)
	}
}
