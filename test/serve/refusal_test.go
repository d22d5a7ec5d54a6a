//go:build linux

package serve

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
)

// open sends a request's head, and whatever follows it in text. The caller sends or reads the rest, or never does.
func (s *server) open(text string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(s.t, err)
	return conn
}

func head(route string, headers ...string) string {
	return route + " HTTP/1.1\r\nHost: server\r\n" + strings.Join(append(headers, ""), "\r\n") + "\r\n"
}

func (s *server) answerOn(conn net.Conn) answer {
	s.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answer{s.t, response.StatusCode, response.Header, string(body)}
}

func (s *server) audit() string { return s.read(filepath.Join(s.user.Data(), "serve", "audit.log")) }

// signedURL is as the SDKs make it, to read a file.
func (b box) signedURL(path string) string {
	sum := sha256.Sum256([]byte(path + ":read::" + b.Token))
	return "/files?" + url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}.Encode()
}

// The server would wait an hour for a client, so a refusal that waits for the rest of a request fails the test.
func TestWhatIsRefusedHarmsNobodyElse(t *testing.T) {
	const secret = "the-value-of-a-secret"
	s := newServer(t, "--client-timeout", "1h")
	alices := s.create(aliceKey, object{"envVars": object{"SECRET": secret}, "network": object{
		"allowPublicTraffic": false, "rules": object{"api.example.com": []object{{"transform": object{"headers": object{"X-Secret": secret}}}}},
	}})
	bobs := s.create(bobKey, nil)
	alices.sh("echo alice >/tmp/owner")
	bobs.sh("echo bob >/tmp/owner")
	alone := "/sandboxes/" + alices.ID
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(sub *testing.T) {
			s.t = sub
			defer func() { s.t = t }()
			test(sub)
		})
	}

	run("a wrong key", func(*testing.T) {
		for _, key := range []string{"", aliceKey + "0", aliceKey[:len(aliceKey)-1], alices.Token} {
			for _, route := range []string{"POST /v2/sandboxes", "GET /v2/sandboxes", "DELETE " + alone, "GET /metrics", "GET /volumes"} {
				s.call(key, route, nil).is(http.StatusUnauthorized, `"code":401`, "E2B_API_KEY")
			}
		}
		s.answerOn(s.open(head("POST /v2/sandboxes", "X-Api-Key: wrong", "Content-Length: 100"))).is(http.StatusUnauthorized)
	})

	run("another sandbox's token", func(t *testing.T) {
		for _, token := range []string{"", bobs.Token, alices.TrafficToken, aliceKey} {
			wrong := box{server: s, ID: alices.ID, Token: token}
			s.send(wrong.startRequest("rm /tmp/owner")).is(http.StatusUnauthorized, "access token")
			s.send(wrong.request("GET /files?path=/tmp/owner", nil)).is(http.StatusUnauthorized)
			s.send(wrong.request("GET /envs", nil)).is(http.StatusUnauthorized)
		}
		stranger := box{server: s, ID: alices.ID, Token: bobs.Token}
		s.send(stranger.request("GET /", nil, "E2b-Sandbox-Port", "8000", "E2b-Traffic-Access-Token", bobs.TrafficToken)).is(http.StatusForbidden)
		s.send(s.request("GET /", nil, "E2b-Sandbox-Id", bobs.ID, "E2b-Sandbox-Port", "49999")).is(http.StatusForbidden)

		signed := bobs.signedURL("/tmp/owner")
		require.Equal(t, "bob\n", s.send(s.request("GET "+signed, nil)).is(http.StatusOK).body)
		s.send(stranger.request("GET "+signed, nil)).is(http.StatusUnauthorized, "invalid signature")
		s.send(s.request("POST "+signed, strings.NewReader("changed"))).is(http.StatusUnauthorized, "invalid signature")
		s.send(s.request("GET "+strings.Replace(signed, "owner", "other", 1), nil)).is(http.StatusUnauthorized, "invalid signature")
	})

	run("another key's sandbox", func(t *testing.T) {
		for _, route := range []string{
			"GET ID", "DELETE ID", "POST ID/connect", "POST /v2ID/connect", "POST ID/resume", "POST ID/timeout", "PUT ID/paused-retention",
			"POST ID/pause", "POST ID/fork", "PUT ID/network", "GET ID/metrics", "POST ID/snapshots",
		} {
			s.call(bobKey, strings.Replace(route, "ID", alone, 1), nil).is(http.StatusNotFound, "was not found")
		}
		require.Equal(t, []string{bobs.ID}, s.listed(bobKey))
		s.call(bobKey, "POST /v2/sandboxes", object{"templateID": alices.ID}).is(http.StatusNotFound)
	})

	run("another key's snapshot, build and upload", func(t *testing.T) {
		id := decode[struct{ SnapshotID string }](s.call(aliceKey, "POST "+alone+"/snapshots", nil).is(http.StatusCreated)).SnapshotID
		s.call(aliceKey, "POST /templates/tags", object{"target": id, "tags": []string{"good"}}).is(http.StatusCreated)
		s.call(bobKey, "POST /v2/sandboxes", object{"templateID": id}).is(http.StatusNotFound)
		s.call(bobKey, "POST /templates/tags", object{"target": id, "tags": []string{"bad"}}).is(http.StatusNotFound)
		s.call(bobKey, "DELETE /templates/tags", object{"name": id, "tags": []string{"good"}}).is(http.StatusNotFound)
		s.call(bobKey, "DELETE /templates/"+id, nil).is(http.StatusNotFound)
		require.Equal(t, "[]", s.call(bobKey, "GET /snapshots", nil).is(http.StatusOK).body)
		require.Equal(t, "alice\n", s.create(aliceKey, object{"templateID": id}).sh("cat /tmp/owner"))

		build := "/templates/tool/builds/" + decode[struct{ BuildID string }](s.call(aliceKey, "POST /v3/templates", object{"name": "tool"})).BuildID
		s.call(bobKey, "GET "+build+"/status", nil).is(http.StatusNotFound)
		s.call(bobKey, "POST /v2"+build, object{"fromImage": s.image}).is(http.StatusNotFound)
		s.call(aliceKey, "GET "+build+"/status", nil).is(http.StatusOK, `"waiting"`)

		upload := "PUT " + strings.TrimPrefix(decode[struct{ URL string }](s.call(aliceKey, "GET /templates/tool/files/abc", nil)).URL, s.url)
		s.send(s.request(strings.Replace(upload, "owner=alice", "owner=bob", 1), strings.NewReader("files"))).is(http.StatusUnauthorized)
		s.send(s.request(upload, strings.NewReader("files"))).is(http.StatusOK)
		s.call(aliceKey, "GET /templates/tool/files/abc", nil).is(http.StatusCreated, `"present":true`)
		s.call(bobKey, "GET /templates/tool/files/abc", nil).is(http.StatusCreated, `"present":false`)
		s.answerOn(s.open(head(upload, "Content-Length: 1000000000000"))).is(http.StatusRequestEntityTooLarge)
	})

	run("something of the machine's", func(t *testing.T) {
		create := func(template string) answer {
			return s.call(bobKey, "POST /v2/sandboxes", object{"templateID": template})
		}
		preset := s.user.WriteFile("own.toml", "", 0o644)
		for _, template := range []string{"host", preset, "./own.toml", "own.toml", "own"} {
			create(template).is(http.StatusNotFound)
		}
		for _, template := range []string{imagetest.BusyBox(t), "tar:" + preset, "docker-archive:" + preset, "docker-daemon:busybox"} {
			create(template).is(http.StatusBadRequest, "names something on the server's machine")
		}
		create(imagetest.Registry(t)+"/busybox:1").is(http.StatusForbidden, "--allow-image")
		create(s.registry+"/other/../busybox:1").is(http.StatusBadRequest, "dots")
	})

	run("an option that it cannot honour", func(*testing.T) {
		create := func(options object) answer { return s.call(bobKey, "POST /v2/sandboxes", s.withImage(options)) }
		create(object{"allowInternetAccess": false}).is(http.StatusBadRequest, "does not know the option", "allowInternetAccess")
		create(object{"network": object{"denyIn": []string{"0.0.0.0/0"}}}).is(http.StatusBadRequest, "/network/denyIn")
		create(object{"network": object{"denyOut": []string{"example.com"}}}).is(http.StatusBadRequest, "denyOut takes addresses")
		create(object{"volumeMounts": []object{{"name": "etc", "path": "/etc"}}}).is(http.StatusNotImplemented, "volumes")
		create(object{"timeout": 25 * 3600}).is(http.StatusBadRequest, "86400 seconds")
	})

	run("a huge body", func(*testing.T) {
		const huge = "Content-Length: 1000000000000"
		s.answerOn(s.open(head("POST /v2/sandboxes", "X-Api-Key: "+bobKey, huge))).is(http.StatusRequestEntityTooLarge, "1048576 bytes")
		endless := head("POST /v2/sandboxes", "X-Api-Key: "+bobKey, "Transfer-Encoding: chunked") + "ffffffff\r\n" + strings.Repeat(" ", 1<<20+8<<10)
		s.answerOn(s.open(endless)).is(http.StatusRequestEntityTooLarge, "1048576 bytes")
		inside := []string{"E2b-Sandbox-Id: " + bobs.ID, "X-Access-Token: " + bobs.Token, huge}
		s.answerOn(s.open(head("POST /filesystem.Filesystem/Stat", inside...))).is(http.StatusBadRequest, "16777216 bytes")
		s.answerOn(s.open(head("POST /process.Process/Start", inside...)+"\x00\xff\xff\xff\xff")).is(http.StatusOK, "invalid_argument", "16777216 bytes")
	})

	run("a reader that has stalled", func(t *testing.T) {
		response, err := transport.RoundTrip(bobs.startRequest("yes"))
		require.NoError(t, err)
		defer response.Body.Close()
		// Its output stands still once every buffer on the way is full.
		harness.Until(t, "the command waits for its reader", func() bool {
			return bobs.sh(`io=/proc/$(pidof yes)/io; before=$(cat $io); sleep 0.1; [ "$before" != "$(cat $io)" ] || echo still`) == "still\n"
		})
		require.Equal(t, "alice\n", alices.sh("cat /tmp/owner"))
		s.call(bobKey, "DELETE /sandboxes/"+bobs.ID, nil).is(http.StatusNoContent)
	})

	require.Equal(t, "alice\n"+secret+"\n", alices.sh(`cat /tmp/owner; echo "$SECRET"`))
	require.Contains(t, s.audit(), fmt.Sprintf(`"principal":"api:key=bob","session":%q,"action":"sandbox.kill"`, alices.ID))
	require.NotContains(t, s.call(aliceKey, "GET "+alone, nil).is(http.StatusOK, "X-Secret").body, secret)
	told := s.audit() + s.read(s.log) + s.call(aliceKey, "GET /metrics", nil).is(http.StatusOK).body + s.user.Run("list", "--json")
	for _, hidden := range []string{aliceKey, bobKey, alices.Token, alices.TrafficToken, bobs.Token, secret} {
		require.NotContains(t, told, hidden)
	}
}

func TestAClientThatStallsIsDroppedAndOneThatWaitsIsNot(t *testing.T) {
	s := newServer(t, "--client-timeout", "1s")
	b := s.create(aliceKey, nil)
	inHead, inBody := s.open("POST /v2/sandboxes HTTP/1.1\r\n"), s.open(head("POST /v2/sandboxes", "X-Api-Key: "+aliceKey, "Content-Length: 100")+"{")
	unread, err := transport.RoundTrip(b.startRequest("yes"))
	require.NoError(t, err)
	defer unread.Body.Close()

	// This response ends well after its last byte.
	port := b.listen(`printf 'HTTP/1.0 200 OK\r\n\r\nbegun'; sleep 1.5`)
	require.Equal(t, "begun", s.send(port()).is(http.StatusOK).body)

	_, err = io.ReadAll(inHead)
	require.NoError(t, err)
	s.answerOn(inBody).is(http.StatusBadRequest, "breaks off")
	harness.Until(t, "the reader is dropped", func() bool { return strings.Contains(s.audit(), `"outcome":"failed: internal"`) })
	_, err = io.Copy(io.Discard, unread.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "well\n", b.sh("echo well"))
}

// listen answers each request to a port with what script prints. The request's head is then in /tmp/head.
func (b box) listen(script string) (request func(headers ...string) *http.Request) {
	b.server.t.Helper()
	const readHead = `while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >/tmp/head`
	b.server.send(b.request("POST /files?path=/tmp/answer", strings.NewReader(readHead+"\n"+script))).is(http.StatusOK)
	b.sh("nc -ll -p 8000 -e sh /tmp/answer >/dev/null 2>&1 & until netstat -ltn | grep -q :8000; do sleep 0.01; done")
	return func(headers ...string) *http.Request {
		return b.request("GET /", nil, append(headers, "E2b-Sandbox-Port", "8000")...)
	}
}

func TestAPortGetsNoKeyOrTokenOfTheServers(t *testing.T) {
	s := newServer(t)
	b := s.create(aliceKey, nil)
	port := b.listen(`printf 'HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok'`)
	s.send(port("X-Api-Key", aliceKey, "Authorization", "Bearer "+bobKey, "E2b-Traffic-Access-Token", b.TrafficToken, "X-Own", "kept")).is(http.StatusOK)
	got := b.sh("cat /tmp/head")
	require.Contains(t, got, "X-Own: kept")
	for _, hidden := range []string{aliceKey, bobKey, b.Token, b.TrafficToken} {
		require.NotContains(t, got, hidden)
	}
	s.send(port("X-Api-Key", "its-own")).is(http.StatusOK)
	require.Contains(t, b.sh("cat /tmp/head"), "X-Api-Key: its-own")

	// A response that breaks off is in the audit log too.
	b.sh(`sed -i 's/Length: 2/Length: 9/' /tmp/answer`)
	response, err := transport.RoundTrip(port())
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Regexp(t, `"target":"port 8000".*"outcome":"failed: 502"`, s.audit())
}
