package gateway

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAllowedNamesAreReachedUntouched(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	s := w.open(allow("ok.test", "*.wild.test:443"))

	require.Equal(t, "hello from ok.test", fetch(t, s.client(false), "http://ok.test/").text)
	got := fetch(t, s.client(true), "https://a.b.wild.test/")
	require.Equal(t, "hello from a.b.wild.test", got.text)
	own, err := w.authority.Certificate("a.b.wild.test")
	require.NoError(t, err)
	require.Equal(t, own.Leaf.Raw, got.TLS.PeerCertificates[0].Raw)
	require.Contains(t, s.decisions(), "TCP a.b.wild.test:443 true *.wild.test:443\n")

	fetch(t, s.client(false), "http://a.b.wild.test/").requireRefusal(t, http.StatusForbidden, "port 80 of this host is not in the allow-list")
}

func TestQueriesNeverLeave(t *testing.T) {
	w := newWorld(t)
	s := w.open(allow("ok.test"))
	standIns := map[string]bool{}
	for _, network := range []string{"udp", "tcp"} {
		_, err := s.lookup(network, "marker42.no.test")
		require.ErrorContains(t, err, "no such host")
		addr, err := s.lookup(network, "OK.test")
		require.NoError(t, err)
		standIns[addr] = true
	}
	require.Equal(t, map[string]bool{"29.213.0.1": true}, standIns)
	require.Contains(t, s.decisions(), "DNS marker42.no.test:0 false not in the allow-list\n")

	_, err := s.resolver().LookupTXT(t.Context(), "marker42.no.test.")
	require.Error(t, err)
	_, err = roundTrip(s.connect("udp", resolverIP+":53"), "a query for another resolver")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.Empty(t, w.asked())
}

func TestAnAddressNeedsItsOwnEntry(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	w.serveTCP(originIP+":7", echo)
	s := w.open(public())
	fetch(t, s.client(false), "http://"+originIP).requireRefusal(t, http.StatusForbidden, "needs its own entry")
	s.requireReset(originIP+":7", "\x00")
	s.requireReset(originIP+":7", "", "a silent client is not kept waiting")
	_, err := s.dial("tcp", "[fd00::1]:7")
	require.Error(t, err)

	s.update(&eipv1.EgressUpdateParams{Destinations: allow(originIP + ":7")})
	requireEcho(t, s.connect("tcp", originIP+":7"))
}

func TestEachDialChecksTheAnswerOfThatMoment(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	w.serveTCP(privateIP+":80", func(net.Conn) { t.Error("a private address was dialled") })
	s := w.open(public())
	require.Equal(t, http.StatusOK, fetch(t, s.client(false), "http://ok.test/").StatusCode)
	for _, addrs := range [][]string{{privateIP}, {originIP, privateIP}, {"127.0.0.1"}} {
		w.point("ok.test", addrs...)
		fetch(t, s.client(false), "http://ok.test/").requireRefusal(t, http.StatusForbidden, "is a private address")
	}
	w.point("ok.test", "10.1.9.9", originIP)
	require.Equal(t, http.StatusOK, fetch(t, s.client(false), "http://ok.test/").StatusCode, "one dead address of two")
	w.point("ok.test", "10.1.9.9")
	fetch(t, s.client(false), "http://ok.test/").requireRefusal(t, http.StatusBadGateway, "connection refused")
	w.point("ok.test")
	fetch(t, s.client(false), "http://ok.test/").requireRefusal(t, http.StatusBadGateway, "no such host")
}

func TestTheNameInsideMustBeTheNameDialled(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	w.serveTCP(originIP+":8443", func(conn net.Conn) {
		got, _ := io.ReadAll(conn)
		assert.Empty(t, got)
	})
	s := w.open(allow("ok.test"))
	for _, address := range []string{"ok.test:443", "ok.test:8443"} {
		err := tls.Client(s.connect("tcp", address), &tls.Config{ServerName: "other.test"}).Handshake()
		require.ErrorContains(t, err, "access denied")
	}
	require.Contains(t, s.decisions(), `false the TLS server name "other.test" is not`)

	client := &http.Client{Transport: oneConnection{s.connect("tcp", "ok.test:80")}}
	upload, err := http.NewRequest(http.MethodPost, "http://ok.test/", io.LimitReader(strings.NewReader("chunked"), 7))
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, send(t, client, upload).StatusCode)
	fetch(t, client, "http://ok.test/", "Host", "other.test").requireRefusal(t, http.StatusForbidden, `host "other.test" is not`)
	require.Equal(t, 1, strings.Count(s.decisions(), "TCP ok.test:80 true"), "both requests shared a connection")
}

// A oneConnection carries every request of a client. An http.Transport dials again if its writing goroutine is 50 ms late.
type oneConnection struct{ net.Conn }

func (c oneConnection) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Write(c); err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(c), request)
}

// An alteredOpening changes the first bytes that are written to it.
type alteredOpening struct {
	net.Conn
	alter func(hello []byte) []byte
}

func (c *alteredOpening) Write(p []byte) (int, error) {
	sent := p
	if c.alter != nil {
		sent, c.alter = c.alter(slices.Clone(p)), nil
	}
	_, err := c.Conn.Write(sent)
	return len(p), err
}

func TestAnOddOpeningDoesNotHideTheServerName(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	s := w.open(allow("ok.test"))
	for oddity, alter := range map[string]func([]byte) []byte{
		"a warning first":         func(hello []byte) []byte { return append([]byte("\x15\x03\x01\x00\x02\x01\x5a"), hello...) },
		"a future record version": func(hello []byte) []byte { hello[1] = 4; return hello },
	} {
		conn := &alteredOpening{s.connect("tcp", "ok.test:443"), alter}
		require.ErrorContains(t, tls.Client(conn, &tls.Config{ServerName: "other.test"}).Handshake(), "access denied", oddity)
	}
}

func TestTheServerMaySpeakFirstAndLast(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":25", func(conn net.Conn) {
		fmt.Fprintln(conn, "220 ready")
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n)
	})
	conn := w.open(allow("ok.test")).connect("tcp", "ok.test:25")
	r := bufio.NewReader(conn)
	banner, err := r.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "220 ready\n", banner)
	_, err = conn.Write(make([]byte, 8<<20))
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	rest, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(8<<20), string(rest))
}

func TestABrokenOriginIsNoCleanEnd(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4))
		_ = conn.(*net.TCPConn).SetLinger(0)
	})
	_, err := roundTrip(w.open(allow("ok.test")).connect("tcp", "ok.test:7"), "ping")
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestDatagramsKeepTheirPortAndSize(t *testing.T) {
	w := newWorld(t)
	for _, port := range []string{"123", "4000"} {
		w.serveUDP(originIP+":"+port, func(got []byte) []byte { return append([]byte(port), got...) })
	}
	s := w.open(allow("ok.test", "other.test:123"))
	large := strings.Repeat("x", 60000)
	for _, port := range []string{"123", "4000"} {
		conn := s.connect("udp", "ok.test:"+port) // Connected, it takes answers only from there.
		for _, text := range []string{"first", large} {
			got, err := roundTrip(conn, text)
			require.NoError(t, err)
			require.Equal(t, port+text, got)
		}
	}
	for _, address := range []string{"other.test:4000", "ok.test:9"} {
		_, err := roundTrip(s.connect("udp", address), "ping")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
}

func TestNewDatagramFlowsDisplaceOldOnes(t *testing.T) {
	w := newWorld(t)
	w.serveUDP(originIP+":7", func(got []byte) []byte { return got })
	s := w.open(allow(originIP))
	first := s.connect("udp", originIP+":7")
	requireEcho(t, first)
	for range maxUDPFlows {
		requireEcho(t, s.connect("udp", originIP+":7"))
	}
	requireEcho(t, first)
	require.Equal(t, maxUDPFlows+2, strings.Count(s.decisions(), "UDP"), "the first flow was opened twice")
}

func TestUpdateCutsOnlyWhatLosesPermission(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	w.serveUDP(originIP+":7", func(got []byte) []byte { return got })
	s := w.open(allow("ok.test", "other.test"))
	for network, want := range map[string]error{"tcp": syscall.ECONNRESET, "udp": syscall.ECONNREFUSED} {
		s.update(&eipv1.EgressUpdateParams{Destinations: allow("ok.test", "other.test")})
		kept, lost := s.connect(network, "ok.test:7"), s.connect(network, "other.test:7")
		requireEcho(t, kept)
		requireEcho(t, lost)

		s.update(&eipv1.EgressUpdateParams{Destinations: allow("ok.test")})
		requireEcho(t, kept)
		_, err := roundTrip(lost, "ping")
		require.ErrorIs(t, err, want)
		again, err := s.dial(network, lost.RemoteAddr().String())
		if err == nil { // or else the dial has met the reset
			_, err = roundTrip(again, "\x00")
			again.Close()
		}
		require.ErrorIs(t, err, want, "a remembered stand-in is worth nothing")
	}
	require.Contains(t, s.decisions(), "TCP other.test:7 false cut by an update: not in the allow-list\n")
}

func TestWhatCannotBeRecordedIsRefused(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(http.ResponseWriter, *http.Request) { t.Error("the origin was reached") })
	s := w.open(allow("ok.test", originIP))
	s.log.Lock()
	s.log.failure = errors.New("disk full")
	s.log.Unlock()
	_, err := s.lookup("udp", "ok.test")
	require.Error(t, err)
	fetch(t, s.client(false), "http://"+originIP).requireRefusal(t, http.StatusForbidden, "could not be recorded")
}

func TestLoopbackIsTheSessionsOwn(t *testing.T) {
	w := newWorld(t)
	w.serveTCP("127.0.0.1:7", echo)
	s, neighbour := w.open(public()), w.open(public())
	s.inside(func() { w.serveTCP(":53", echo) })
	requireEcho(t, s.connect("tcp", "127.0.0.1:53"))
	for _, address := range []string{"127.0.0.1:7", "127.0.0.1:53"} {
		_, err := neighbour.dial("tcp", address)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
}

func TestCloseCutsEverythingAndKeepsNoDescriptor(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	before := openSockets(t)
	s := w.open(allow("ok.test"))
	conn := s.connect("tcp", "ok.test:7")
	requireEcho(t, conn)
	s.Close()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	conn.Close()
	require.Eventually(t, func() bool { return openSockets(t) <= before }, patience, retryDelay)
}

func openSockets(t *testing.T) (count int) {
	entries, err := os.ReadDir("/proc/self/fd")
	assert.NoError(t, err)
	for _, entry := range entries {
		if link, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(link, "socket:") {
			count++
		}
	}
	return count
}

func TestHTTPSGoesThroughTheOuterProxy(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(sayHello)
	asked := make(chan string, 8)
	w.serveTCP(privateIP+":3128", func(conn net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if !assert.NoError(t, err) {
			return
		}
		asked <- request.Method + " " + request.Host + " " + request.Header.Get("Proxy-Authorization")
		origin, err := net.Dial("tcp", originIP+":443")
		if !assert.NoError(t, err) {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(origin, conn)
			origin.Close()
		}()
		_, _ = io.Copy(conn, origin)
	})
	w.point("proxy.test", privateIP)
	w.point("inner.test", privateIP)
	w.environ = append(w.environ, "HTTPS_PROXY=http://me:pw@proxy.test:3128", "no_proxy=other.test")
	s := w.open(public(), tokenFor("ok.test"))

	for _, name := range []string{"ok.test", "only-the-proxy-knows.test", "other.test"} {
		require.Equal(t, "hello from "+name, fetch(t, s.client(true), "https://"+name).text)
	}
	err := tls.Client(s.connect("tcp", "inner.test:443"), &tls.Config{ServerName: "inner.test"}).Handshake()
	require.ErrorContains(t, err, "access denied")
	require.Len(t, asked, 2)
	require.Equal(t, "CONNECT ok.test:443 Basic bWU6cHc=", <-asked)
	require.Equal(t, "CONNECT only-the-proxy-knows.test:443 Basic bWU6cHc=", <-asked)
}

func BenchmarkDownload(b *testing.B) {
	w := newWorld(b)
	block := make([]byte, 1<<20)
	w.serveTCP(originIP+":19", func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(block)
		}
	})
	for name, dial := range map[string]func(string, string) (net.Conn, error){"direct": net.Dial, "gateway": w.open(allow(originIP)).dial} {
		b.Run(name, func(b *testing.B) {
			conn, err := dial("tcp", originIP+":19")
			require.NoError(b, err)
			defer conn.Close()
			buffer := make([]byte, len(block))
			b.SetBytes(int64(len(buffer)))
			for b.Loop() {
				_, err := io.ReadFull(conn, buffer)
				require.NoError(b, err)
			}
		})
	}
}
