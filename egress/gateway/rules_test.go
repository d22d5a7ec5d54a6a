package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (w *world) openRuled(destinations *eipv1.EgressDestinations, rules *eipv1.EgressRules) *session {
	return w.openPolicy(&eipv1.EgressPolicy{Destinations: destinations, ExtraRules: rules})
}

func (s *session) setRules(rules *eipv1.EgressRules) {
	s.update(&eipv1.EgressUpdateParams{ExtraRules: rules})
}

// requests takes rules for ok.test, such as "GET,HEAD /path".
func requests(rules ...string) *eipv1.EgressRules {
	all := new(eipv1.EgressRules)
	for _, rule := range rules {
		methods, path, _ := strings.Cut(rule, " ")
		all.Requests = append(all.Requests, &eipv1.RequestRule{Methods: strings.Split(methods, ","), Host: "ok.test", Path: path})
	}
	return all
}

func requireCut(t *testing.T, conn io.Reader) {
	t.Helper()
	_, err := io.ReadAll(conn)
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestADeniedHostOutranksAll(t *testing.T) {
	w := newWorld(t)
	w.options.Reach = egress.ReachPublic
	w.serveTCP(originIP+":7", echo)
	w.serveWeb(sayHello)
	for _, destinations := range []*eipv1.EgressDestinations{allow("ok.test", "other.test", originIP), public()} {
		s := w.open(destinations)
		lost, kept := s.connect("tcp", "ok.test:7"), s.connect("tcp", "other.test:7")
		requireEcho(t, lost)
		s.setRules(&eipv1.EgressRules{DeniedHosts: []string{"ok.test", "other.test:80"}, AskMs: 1})
		requireCut(t, lost)
		requireEcho(t, kept)
		_, err := s.lookup("udp", "ok.test")
		require.ErrorContains(t, err, "no such host")
		fetch(t, s.client(false), "http://other.test/").requireRefusal(t, http.StatusForbidden, "other.test:80 is in the deny-list")

		require.Equal(t, http.StatusOK, fetch(t, s.client(false), "http://"+originIP).StatusCode)
		fetch(t, s.client(false), "http://"+originIP, "Host", "ok.test").requireRefusal(t, http.StatusForbidden, "deny-list")
		require.ErrorContains(t, tls.Client(s.connect("tcp", originIP+":443"), &tls.Config{ServerName: "ok.test"}).Handshake(), "access denied")

		s.setRules(&eipv1.EgressRules{DeniedHosts: []string{originIP}})
		requireCut(t, kept)
		fetch(t, s.client(false), "http://ok.test/").requireRefusal(t, http.StatusForbidden, "deny-list")
		require.Empty(t, s.questions)
	}
}

func TestATimedHostIsCutWhenItLapses(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(originIP+":7", echo)
	allowFor := func(d time.Duration) *eipv1.EgressRules {
		return &eipv1.EgressRules{TimedHosts: []*eipv1.TimedHost{{Host: "ok.test", Until: timestamppb.New(time.Now().Add(d))}}}
	}
	s := w.openRuled(allow(), allowFor(time.Hour))
	conn := s.connect("tcp", "ok.test:7")
	requireEcho(t, conn)
	s.setRules(allowFor(50 * time.Millisecond))
	requireCut(t, conn)
	_, err := s.lookup("udp", "ok.test")
	require.Error(t, err)
	require.Contains(t, s.decisions(), "the time for which it was allowed has passed")
	require.Nil(t, s.Status().GetExtraRules())
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Nil(t, s.lapse)
}

func TestAPrivateHostOpensNoOtherName(t *testing.T) {
	w := newWorld(t)
	w.options.PrivateHosts = true
	w.serveTCP(":7", echo)
	w.point("mirror.test", privateIP)
	w.point("other.test", privateIP)
	w.point("loop.test", "127.0.0.1")
	s := w.openRuled(allow("mirror.test", "other.test"), &eipv1.EgressRules{PrivateHosts: []string{"mirror.test", "loop.test"}})
	conn := s.connect("tcp", "mirror.test:7")
	requireEcho(t, conn)
	s.requireReset("other.test:7", "")
	s.requireReset("loop.test:7", "")
	s.setRules(new(eipv1.EgressRules))
	requireCut(t, conn)
}

func TestOnlyRequestsThatARuleAllowsReachItsHost(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			assert.Empty(t, r.Header.Get("Hostile"))
			fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", string(body), token)
		}
	})
	s := w.openPolicy(&eipv1.EgressPolicy{
		Destinations: allow("other.test"), Secrets: []*eipv1.EgressSecret{tokenFor("other.test")}, ExtraRules: requests("GET /ok/**", "POST /form"),
	})
	for _, way := range []struct {
		site  string
		http2 bool
	}{{"http://ok.test", false}, {"https://ok.test", false}, {"https://ok.test", true}} {
		client := s.client(way.http2)
		try := func(method, path, body string, header ...string) reply {
			request, err := http.NewRequest(method, way.site+path, nil)
			require.NoError(t, err)
			if body != "" {
				request.Body, request.ContentLength = io.NopCloser(iotest.OneByteReader(strings.NewReader(body))), int64(len(body))
			}
			for i := 0; i < len(header); i += 2 {
				request.Header.Set(header[i], header[i+1])
			}
			request.Host = request.Header.Get("Host")
			return send(t, client, request)
		}
		refuse := func(reason, method, path, body string, header ...string) {
			t.Helper()
			try(method, path, body, append(header, "Hostile", "yes")...).requireRefusal(t, http.StatusForbidden, reason)
		}
		require.Equal(t, "GET /ok/a?b=c "+token, try("GET", "/x/../ok/a?b=c", "").text, "its bytes are not scrubbed")
		require.Equal(t, "POST /form payment_method=card"+token, try("POST", "/form", "payment_method=card").text)
		refuse("no request rule", "GET", "/no", "")
		refuse("no request rule", "DELETE", "/ok/a", "")
		refuse("no request rule", "get", "/ok/a", "")
		refuse("servers differ", "GET", "/ok/%2e%2e/no", "")
		refuse("not the name that was dialled", "GET", "/ok/", "", "Host", "other.test")
		refuse("another port", "GET", "/ok/", "", "Host", "ok.test:8080")
		refuse("another path", "GET", "/ok/", "", "X_Original_URL", "/no")
		refuse("takes no body", "GET", "/ok/", "x")
		refuse("another method", "GET", "/ok/", "", "X-HTTP-Method-Override", "DELETE")
		refuse("another method", "POST", "/form?a=b&%5Fmethod=DELETE", "")
		refuse("another method", "POST", "/form", "a=b&_%6dethod=")
		refuse("another method", "POST", "/form", "--b\r\nContent-Disposition: form-data; name=\"_method\"", "Content-Type", "multipart/form-data; boundary=b")
		if !way.http2 {
			refuse("WebSocket", "GET", "/ok/", "", "Connection", "Upgrade", "Upgrade", "websocket")
		}
	}
	require.Contains(t, s.decisions(), "HTTP ok.test:443 false no request rule allows this method and path (DELETE /ok/a)\n")
	for _, head := range []string{"CONNECT ok.test:80", "GET http://other.test/ok/", "GET x:/no", "OPTIONS *"} {
		got, err := roundTrip(s.connect("tcp", "ok.test:80"), head+" HTTP/1.1\r\nHost: ok.test\r\nHostile: yes\r\n\r\n")
		require.NoError(t, err)
		require.Contains(t, got, " 403 ", head)
	}
}

func TestNothingButRequestsReachesARulesHost(t *testing.T) {
	w := newWorld(t)
	s := w.openRuled(allow(), requests("GET /**"))
	for _, address := range []string{"ok.test:22", "ok.test:80", "ok.test:443"} {
		s.requireReset(address, "SSH-2.0-x\r\n")
		_, err := roundTrip(s.connect("udp", address), "QUIC")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
	_, err := s.resolver().LookupTXT(t.Context(), "ok.test.")
	require.Error(t, err)
	require.Empty(t, w.asked(), "so nothing was dialled")
}

func TestNarrowingToRequestsCutsWhatIsOpen(t *testing.T) {
	w := newWorld(t)
	pieces := make(chan string)
	w.serveWeb(streamPieces(pieces))
	s := w.open(allow("ok.test"))
	download := func() io.Reader {
		response, err := s.client(true).Get("https://ok.test/a")
		require.NoError(t, err)
		t.Cleanup(func() { response.Body.Close() })
		return response.Body
	}
	unchecked := download()
	s.update(&eipv1.EgressUpdateParams{Destinations: allow(), ExtraRules: requests("GET /a")})
	requireCut(t, unchecked)

	checked := download()
	s.setRules(requests("GET /b", "GET /a"))
	require.Equal(t, 1, strings.Count(s.decisions(), "cut by an update"))
	s.setRules(requests("GET /b"))
	requireCut(t, checked)
}

func BenchmarkDownloadOverTLS(b *testing.B) {
	w, block := newWorld(b), make([]byte, 1<<20)
	w.serveWeb(func(w http.ResponseWriter, _ *http.Request) {
		for range 32 {
			_, _ = w.Write(block)
		}
	})
	for name, s := range map[string]*session{"listed": w.open(allow("ok.test")), "ruled": w.openRuled(allow(), requests("GET /**"))} {
		b.Run(name, func(b *testing.B) {
			client := s.client(false)
			b.SetBytes(int64(32 * len(block)))
			for b.Loop() {
				response, err := client.Get("https://ok.test/")
				require.NoError(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				require.NoError(b, errors.Join(err, response.Body.Close()))
			}
		})
	}
}
