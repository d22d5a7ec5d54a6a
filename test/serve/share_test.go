//go:build linux

package serve

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

const keyIsFull = "this key's share of the server is full"

func TestAKeyHasItsShareAndNoMore(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "2", "--max-snapshots", "2")
	alices := s.create(aliceKey, nil)
	s.call(aliceKey, "POST /sandboxes/"+alices.ID+"/snapshots", nil).is(http.StatusCreated)
	s.kill()
	s.start()
	for range 256 / 2 {
		s.call(aliceKey, "POST /v3/templates", object{"name": "tool"}).is(http.StatusAccepted)
	}
	s.call(aliceKey, "POST /v2/sandboxes", s.withImage(nil)).is(http.StatusTooManyRequests, keyIsFull, "1 sandboxes")
	s.call(aliceKey, "POST /sandboxes/"+alices.ID+"/snapshots", nil).is(http.StatusTooManyRequests, keyIsFull, "1 snapshots")
	s.call(aliceKey, "POST /v3/templates", object{"name": "tool"}).is(http.StatusTooManyRequests, keyIsFull, "128 builds")

	bobs := s.create(bobKey, nil)
	s.call(bobKey, "POST /sandboxes/"+bobs.ID+"/snapshots", nil).is(http.StatusCreated)
	s.call(bobKey, "POST /v3/templates", object{"name": "tool"}).is(http.StatusAccepted)

	s.call(bobKey, "DELETE /sandboxes/"+bobs.ID, nil).is(http.StatusNoContent)
	s.kill()
	s.flags = append(s.flags, "--key-share", "100")
	s.start()
	s.create(aliceKey, nil)
}

// hold starts a script, and returns its stream once it runs.
func (b box) hold(script string) io.ReadCloser {
	t := b.server.t
	t.Helper()
	response, err := transport.RoundTrip(b.startRequest(script))
	require.NoError(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Body
}

// The server would wait an hour for each client. Of its 32 requests, a key may have 16, a sandbox 7, and its public ports 3.
func TestOneClientCannotTakeWhatOthersNeed(t *testing.T) {
	s := newServer(t, "--client-timeout", "1h", "--max-requests", "32")
	greedy, sibling, bobs := s.create(aliceKey, nil), s.create(aliceKey, nil), s.create(bobKey, nil)
	running := bobs.hold("until [ -e /go ]; do sleep 0.1; done")
	othersAreServed := func() {
		t.Helper()
		require.Equal(t, "well\n", sibling.sh("echo well"))
		s.answerOn(s.open(head("GET /v2/sandboxes", "X-Api-Key: "+aliceKey))).is(http.StatusOK, greedy.ID)
	}
	inside := []string{"E2b-Sandbox-Id: " + greedy.ID, "X-Access-Token: " + greedy.Token}

	// Connections with no key: silent ones, unfinished ones, and ones that were refused and stay open.
	var keyless []net.Conn
	for range 20 {
		keyless = append(keyless, s.open(""), s.open("GET / HTTP/1.1\r\n"), s.open(head("GET /v2/sandboxes")))
	}
	for _, oldest := range keyless[:3] {
		_, err := io.ReadAll(oldest)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	othersAreServed()

	// Three messages that are each within the limit, and never end.
	var unfinished []net.Conn
	for range 3 {
		conn := s.open(head("POST /filesystem.Filesystem/Stat", append(inside, "Content-Length: 16000000")...))
		_, _ = conn.Write(make([]byte, 12<<20)) // one is refused
		unfinished = append(unfinished, conn)
	}
	harness.Until(t, "a message is refused", func() bool { return strings.Contains(s.audit(), "failed: resource_exhausted") })
	othersAreServed()
	for _, conn := range unfinished {
		require.NoError(t, conn.Close())
	}
	harness.Until(t, "all three have ended", func() bool { return strings.Count(s.audit(), `"action":"file.stat"`) == 3 })

	// Requests to a public port that never answers.
	greedy.listen("echo >>/tmp/asked; sleep 600")
	for range 3 {
		s.open(head("GET /", inside[0], "E2b-Sandbox-Port: 8000"))
	}
	harness.Until(t, "the port has three requests", func() bool { return greedy.sh("cat /tmp/asked || true") == "\n\n\n" })
	s.answerOn(s.open(head("GET /", inside[0], "E2b-Sandbox-Port: 8000"))).is(http.StatusTooManyRequests, "public ports")

	for range 7 - 3 {
		greedy.hold("sleep 600")
	}
	s.answerOn(s.open(head("POST /files?path=a", append(inside, "Content-Length: 100")...))).is(http.StatusTooManyRequests, "this sandbox's share", "7 requests")
	othersAreServed()
	s.call(aliceKey, "DELETE /sandboxes/"+greedy.ID, nil).is(http.StatusNoContent)

	bobs.sh("touch /go")
	stream, err := io.ReadAll(running)
	require.NoError(t, err)
	require.Contains(t, string(stream), "exit status 0")
}

func TestAClientWithNoKeyCannotFloodTheAuditLog(t *testing.T) {
	s := newServer(t)
	for range 600 {
		s.call("", "GET /v2/sandboxes", nil).is(http.StatusUnauthorized)
	}
	s.call(aliceKey, "GET /metrics", nil).is(http.StatusOK, `count{action="sandbox.list",outcome="refused"} 600`)
	require.Less(t, strings.Count(s.audit(), "api:nobody"), 600)
	require.Contains(t, s.user.Run("audit", "--principal", "api:key=*", filepath.Join(s.user.Data(), "serve", "audit.log")), "server.metrics")
}
