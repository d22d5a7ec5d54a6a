package gateway

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/egress/internal/ca"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// An intercepted is a Session whose secret is bound to ok.test, with a client.
type intercepted struct {
	*session
	http        *http.Client
	placeholder string
}

// overBothVersions runs test with an HTTP/1.1 and an HTTP/2 client.
func overBothVersions(t *testing.T, origin http.HandlerFunc, test func(*testing.T, intercepted)) {
	for _, version := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			w.serveWeb(origin)
			s := w.open(allow("ok.test", "other.test"), tokenFor("ok.test"))
			test(t, intercepted{s, s.client(version == "HTTP/2.0"), s.fixed()["TOK"]})
		})
	}
}

func basic(password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("bot:"+password))
}

func TestSecretsGoToBoundHostsAndNeverComeBack(t *testing.T) {
	received := make(chan string, 1)
	overBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		authorization := r.Header.Get("Authorization")
		received <- authorization
		w.Header().Set("Echo", authorization)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "Late-Echo")
		fmt.Fprint(w, authorization)
		w.Header().Set("Late-Echo", authorization)
	}, func(t *testing.T, s intercepted) {
		connections := 0 // usually one, but an HTTP/1 client dials again if its writing goroutine is 50 ms late
		for written, sent := range map[string]string{"Bearer " + s.placeholder: "Bearer " + token, basic(s.placeholder): basic(token)} {
			got := fetch(t, s.http, "https://ok.test/", "Authorization", written)
			if !got.reused && (got.ProtoMajor == 1 || connections == 0) {
				connections++
			}
			require.Equal(t, sent, <-received)
			require.Equal(t, []string{written, written, written}, []string{got.Header.Get("Echo"), got.text, got.Trailer.Get("Late-Echo")})
			require.Contains(t, t.Name(), got.Proto)

			fetch(t, s.http, "https://other.test/", "Authorization", written)
			require.Equal(t, written, <-received)
			fetch(t, s.http, "http://ok.test/", "Authorization", written).requireRefusal(t, http.StatusForbidden, "over HTTPS only")
		}
		require.Equal(t, connections, strings.Count(s.decisions(), "TCP ok.test:443"), "the origin's connection is reused")
		require.Contains(t, s.decisions(), "HTTP ok.test:443 true ok.test with TOK\n")

		fetch(t, s.http, "https://ok.test/", "Host", "other.test").requireRefusal(t, http.StatusForbidden, "not the name that was dialled")
		_, err := roundTrip(s.connect("udp", "ok.test:443"), "QUIC")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}

func TestBodiesAreScrubbedAndKeepTheirLength(t *testing.T) {
	padding := strings.Repeat(".", 1<<20)
	overBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		switch r.URL.Path {
		case "/small":
			fmt.Fprint(w, token)
		case "/large":
			w.Header().Set("Content-Length", fmt.Sprint(len(padding+token)))
			fmt.Fprint(w, padding+token)
		case "/gzip":
			assert.Equal(t, "gzip", r.Header.Get("Accept-Encoding"))
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, token)
			z.Close()
		case "/br":
			w.Header().Set("Content-Encoding", "br")
			fmt.Fprint(w, token)
		case "/broken":
			fmt.Fprint(w, padding)
			panic(http.ErrAbortHandler)
		}
	}, func(t *testing.T, s intercepted) {
		for path, want := range map[string]string{"/small": s.placeholder, "/large": padding + strings.Repeat("*", len(token))} {
			got := fetch(t, s.http, "https://ok.test"+path)
			require.Equal(t, want, got.text)
			require.EqualValues(t, len(want), got.ContentLength)
			require.Equal(t, `"v1"`, got.Header.Get("ETag"))
		}
		require.Equal(t, s.placeholder, fetch(t, s.http, "https://ok.test/gzip", "Accept-Encoding", "zstd, br, gzip").text)
		fetch(t, s.http, "https://ok.test/br").requireRefusal(t, http.StatusBadGateway, "Content-Encoding")

		response, err := s.http.Get("https://ok.test/broken")
		require.NoError(t, err)
		defer response.Body.Close()
		_, err = io.ReadAll(response.Body)
		require.Error(t, err)
	})
}

func TestABodyThatBreaksOffNeverLooksWholeInHTTP10(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, strings.Repeat(".", 1<<20))
		if r.URL.Path == "/broken" {
			panic(http.ErrAbortHandler)
		}
	})
	s := w.open(allow("ok.test"), tokenFor("ok.test"))
	for path, want := range map[string]error{"/whole": nil, "/broken": syscall.ECONNRESET} {
		conn := tls.Client(s.connect("tcp", "ok.test:443"), &tls.Config{ServerName: "ok.test", RootCAs: s.roots()})
		_, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: ok.test\r\n\r\n", path)
		require.NoError(t, err)
		_, err = io.ReadAll(conn)
		require.ErrorIs(t, err, want, path)
	}
}

func TestUploadsArriveUnchanged(t *testing.T) {
	var upload bytes.Buffer
	z := gzip.NewWriter(&upload)
	_, err := io.CopyN(z, rand.Reader, 2<<20)
	require.NoError(t, err)
	require.NoError(t, z.Close())
	overBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		fmt.Fprintf(w, "%d %x", r.ContentLength, sha256.Sum256(body))
	}, func(t *testing.T, s intercepted) {
		request, err := http.NewRequest(http.MethodPost, "https://ok.test/", bytes.NewReader(upload.Bytes()))
		require.NoError(t, err)
		request.Header.Set("Content-Encoding", "gzip")
		request.Header.Set("Expect", "100-continue")
		require.Equal(t, fmt.Sprintf("%d %x", upload.Len(), sha256.Sum256(upload.Bytes())), send(t, s.http, request).text)
	})
}

// streamPieces sends each piece as it is handed over, until the client leaves.
func streamPieces(pieces <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case piece := <-pieces:
				if piece == "" {
					return
				}
				fmt.Fprint(w, piece)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestEachEventArrivesBeforeTheNextIsSent(t *testing.T) {
	pieces := make(chan string)
	overBothVersions(t, streamPieces(pieces), func(t *testing.T, s intercepted) {
		response, err := s.http.Get("https://ok.test/")
		require.NoError(t, err)
		defer response.Body.Close()
		lines := bufio.NewReader(response.Body)
		for cut := range len(token) {
			pieces <- "data: " + token[:cut]
			pieces <- token[cut:] + "\n"
			line, err := lines.ReadString('\n')
			require.NoError(t, err)
			require.Equal(t, "data: "+s.placeholder+"\n", line)
		}
		pieces <- ""
		_, err = lines.ReadByte()
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestLosingASecretCutsItsConnections(t *testing.T) {
	overBothVersions(t, streamPieces(nil), func(t *testing.T, s intercepted) {
		response, err := s.http.Get("https://ok.test/")
		require.NoError(t, err)
		defer response.Body.Close()
		elsewhere := &eipv1.EgressSecret{Env: "ELSEWHERE", Value: "another value", InjectHosts: []string{"other.test"}}
		staying := &eipv1.EgressSecret{Env: "STAYING", Value: "a third value", InjectHosts: []string{"ok.test"}}
		s.update(&eipv1.EgressUpdateParams{RemoveSecrets: []string{"TOK"}, SetSecrets: []*eipv1.EgressSecret{elsewhere, staying}})
		_, err = io.ReadAll(response.Body)
		require.Error(t, err)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)

		require.NotContains(t, s.fixed(), "TOK")
		fetch(t, s.http, "https://ok.test/", "Key", s.placeholder).requireRefusal(t, http.StatusForbidden, "was removed")
		fetch(t, s.http, "https://ok.test/", "Key", s.fixed()["ELSEWHERE"]).requireRefusal(t, http.StatusForbidden, "ELSEWHERE is not bound")
	})
}

func TestWebSocketMessagesAreScrubbed(t *testing.T) {
	overBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if !assert.NoError(t, err) {
			return
		}
		conn.SetReadLimit(-1)
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); err == nil {
				err = conn.Write(r.Context(), websocket.MessageText, append(message, r.Header.Get("Key")...))
			}
		}
		_ = conn.CloseNow()
	}, func(t *testing.T, s intercepted) {
		conn, _, err := websocket.Dial(t.Context(), "wss://ok.test/", &websocket.DialOptions{ //nolint:bodyclose // The connection owns it.
			HTTPClient:      s.http,
			HTTPHeader:      http.Header{"Key": {s.placeholder}},
			CompressionMode: websocket.CompressionContextTakeover,
		})
		require.NoError(t, err)
		conn.SetReadLimit(-1)
		for _, size := range []int{0, 200, 64<<10 - 5, 1 << 20} {
			text := strings.Repeat("x", size)
			require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(text)))
			_, got, err := conn.Read(t.Context())
			require.NoError(t, err)
			require.Equal(t, text+s.placeholder, string(got))
		}
		require.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
		require.Contains(t, s.decisions(), "with TOK")
	})
}

func TestAnUntrustedOriginGetsNoSecret(t *testing.T) {
	w := newWorld(t)
	var err error
	w.authority, err = ca.New()
	require.NoError(t, err)
	w.serveWeb(func(http.ResponseWriter, *http.Request) { t.Error("the origin was reached") })
	s := w.open(public(), tokenFor("ok.test"))
	fetch(t, s.client(true), "https://ok.test/", "Key", s.fixed()["TOK"]).requireRefusal(t, http.StatusBadGateway, "unknown authority")
}

func TestTheOperatorMayInterceptAll(t *testing.T) {
	w := newWorld(t)
	w.options.InterceptAll = true
	w.serveWeb(sayHello)
	w.point("inner.test", privateIP)
	s := w.open(public())
	require.Equal(t, "hello from ok.test", fetch(t, s.client(true), "https://ok.test/").text)
	require.Contains(t, s.decisions(), "HTTP ok.test:443 true public\n")
	fetch(t, s.client(true), "https://inner.test/").requireRefusal(t, http.StatusForbidden, "is a private address")
}
