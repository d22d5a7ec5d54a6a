package appserver

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

type served struct {
	*server
	t   *testing.T
	url string
}

func serveNothing(t *testing.T) served {
	s := newServer(t.Context(), sandbox.NewManager(sandbox.Options{}), fstest.MapFS{indexName: {Data: []byte("the page")}})
	web := httptest.NewServer(s)
	t.Cleanup(s.close)
	t.Cleanup(web.Close)
	return served{s, t, web.URL}
}

// send makes the request that the page would, with headers in place of its own. An empty one is left out.
func (s served) send(method, path string, headers ...string) (status int, header http.Header, body string) {
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader("{}"))
	require.NoError(s.t, err)
	r.Header = http.Header{"Origin": {s.url}, "Authorization": {"Bearer " + s.token}}
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			r.Header.Del(headers[i])
		}
	}
	r.Host = r.Header.Get("Host")
	response, err := http.DefaultClient.Do(r)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, response.Header, string(text)
}

func (s served) post(path string, headers ...string) int {
	status, _, _ := s.send(http.MethodPost, path, headers...)
	return status
}

func TestACallNeedsTheTokenAndThePagesOwnOrigin(t *testing.T) {
	s := serveNothing(t)
	require.Equal(t, http.StatusOK, s.post("/api/list"))
	require.Equal(t, http.StatusOK, s.post("/api/list", "Host", "localhost:1", "Origin", "http://localhost:1"), "as through ssh -L")
	for _, path := range []string{"/api/list", "/api/upload", "/api/delete"} {
		for _, given := range []string{"", "Bearer", "Bearer wrong", "Bearer " + s.token[1:], s.token} {
			require.Equal(t, http.StatusUnauthorized, s.post(path+"?token="+s.token, "Authorization", given, "Cookie", "token="+s.token), "%q", given)
		}
		for _, origin := range []string{"", "null", "http://127.0.0.1:1", s.url + "0", "https" + strings.TrimPrefix(s.url, "http")} {
			require.Equal(t, http.StatusForbidden, s.post(path, "Origin", origin), origin)
		}
	}
	for _, host := range []string{"rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test:80"} {
		require.Equal(t, http.StatusForbidden, s.post("/api/list", "Host", host, "Origin", "http://"+host), host)
		status, _, _ := s.send(http.MethodGet, "/", "Host", host, "Origin", "")
		require.Equal(t, http.StatusForbidden, status, host)
	}
	require.Equal(t, http.StatusOK, s.post("/api/list"), "wrong tries lock nobody out")
}

func TestATerminalNeedsThemToo(t *testing.T) {
	s := serveNothing(t)
	open := func(origin, token string) int {
		socket, response, err := websocket.Dial(t.Context(), s.url+"/api/terminal", &websocket.DialOptions{ //nolint:bodyclose // Dial closes it
			HTTPHeader: http.Header{"Origin": {origin}}, Subprotocols: []string{terminalProtocol, tokenProtocol + token},
		})
		if err == nil {
			require.Equal(t, terminalProtocol, socket.Subprotocol())
			require.NoError(t, socket.CloseNow())
		}
		return response.StatusCode
	}
	require.Equal(t, http.StatusSwitchingProtocols, open(s.url, s.token))
	require.Equal(t, http.StatusUnauthorized, open(s.url, "wrong"))
	require.Equal(t, http.StatusForbidden, open("http://127.0.0.1:1", s.token))
}

func TestEveryViewHasThePageAndItsPolicyAndNoToken(t *testing.T) {
	s := serveNothing(t)
	for _, path := range []string{"/", "/new", "/sandbox/steps?name=.."} {
		status, header, body := s.send(http.MethodGet, path, "Origin", "", "Authorization", "")
		require.Equal(t, http.StatusOK, status)
		require.Equal(t, "the page", body)
		require.Equal(t, policy, header.Get("Content-Security-Policy"))
		require.NotContains(t, fmt.Sprint(header), s.token)
		require.Empty(t, header.Get("Set-Cookie")+header.Get("Access-Control-Allow-Origin"))
	}
}

func TestACodeGivesTheTokenOnce(t *testing.T) {
	s := serveNothing(t)
	path := "/api/enter/" + s.codes.issue(struct{}{})
	require.Equal(t, http.StatusUnauthorized, s.post("/api/enter/"+s.downloads.issue(pathParams{})))
	require.Equal(t, http.StatusForbidden, s.post(path, "Origin", "http://127.0.0.1:1"))
	_, _, body := s.send(http.MethodPost, path, "Authorization", "")
	require.Contains(t, body, s.token)
	require.Equal(t, http.StatusUnauthorized, s.post(path))
}

func FuzzOnlyOwner(f *testing.F) {
	line := func(state string, uid int) string {
		return fmt.Sprintf("   1: 0100007F:1F90 0100007F:0050 %s 00000000:00000000 00:00000000 00000000  %d        0 1 1\n", state, uid)
	}
	const from, to, own = 8080, 80, 1000
	require.True(f, onlyOwner(line("01", own), from, to, own))
	require.False(f, onlyOwner(line("01", own), to, from, own), "that is the server's end")
	require.False(f, onlyOwner(line("06", 0), from, to, own), "one that has closed has no owner")
	f.Add(line("01", own))
	f.Fuzz(func(t *testing.T, table string) {
		require.False(t, onlyOwner(table+"\n"+line("01", own+1), from, to, own))
	})
}

func TestOnlyTheLoopbackIsListenedOn(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "example.test:0"} {
		_, err := listen(address, nil)
		require.ErrorContains(t, err, "ssh -L", address)
	}
}

func TestNoPublishedPortIsListenedOn(t *testing.T) {
	published := map[int]string{}
	for port := 1; port < 1<<16; port++ {
		if port%8 > 1 {
			published[port] = "box"
		}
	}
	for range 10 {
		listener, err := listen("127.0.0.1:0", published)
		require.NoError(t, err)
		require.Empty(t, published[listener.Addr().(*net.TCPAddr).Port])
		require.NoError(t, listener.Close())
	}
}

func TestAHomeMountTakesAYes(t *testing.T) {
	for _, home := range []sandbox.Home{sandbox.HomeReadOnly, sandbox.HomeReadWrite} {
		require.ErrorContains(t, checkHome(sandbox.Spec{Home: home}, false), "SSH keys")
	}
}
