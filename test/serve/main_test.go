//go:build linux

// Package serve tests the built CLI's API server, as an ordinary account, in a network that has only the tests' own servers.
package serve

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// Every server has these two keys.
const (
	aliceKey = "e2b_a11ce0000000000000000000"
	bobKey   = "e2b_b0b000000000000000000000"
)

// transport is not http.DefaultTransport, whose connections the end of any test's registry closes, at times under an answer.
var transport = new(http.Transport)

// A server is `a13n-sandbox serve` on loopback.
type server struct {
	t    *testing.T
	user *users.User
	// registry is one that the operator has named, and image a BusyBox in it.
	registry, image string
	flags           []string
	// log is the file that has its stderr.
	log string

	// These change at each start.
	url     string
	process *exec.Cmd
}

// newServer starts one for an ordinary account, and runs the test in parallel.
func newServer(t *testing.T, flags ...string) *server {
	t.Helper()
	t.Parallel()
	return serveAs(t, users.New(t, users.Range), flags...)
}

func serveAs(t *testing.T, u *users.User, flags ...string) *server {
	t.Helper()
	s := &server{t: t, user: u, registry: imagetest.Registry(t), log: u.WriteFile("serve.log", "", 0o600)}
	s.image = imagetest.Push(t, s.registry+"/busybox:1", imagetest.Image(t, imagetest.Config{Env: []string{"PATH=/bin"}}, imagetest.BusyBoxLayer(t)))
	keys := u.WriteFile("keys.txt", "alice="+aliceKey+"\nbob="+bobKey+"\n", 0o600)
	s.flags = append([]string{"serve", "--listen", "127.0.0.1:0", "--keys", keys, "--allow-image", s.registry + "/*"}, flags...)
	s.start()
	t.Cleanup(func() {
		s.kill()
		s.untilSwept()
	})
	return s
}

func (s *server) start() {
	s.t.Helper()
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(s.t, err)
	defer log.Close()
	s.process = s.user.Command(s.flags...)
	s.process.Stderr = log
	stdout, err := s.process.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, s.process.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s.t, err, s.read(s.log))
	_, s.url, _ = strings.Cut(strings.TrimSpace(line), "=")
}

func (s *server) kill() { _, _ = s.process.Process.Kill(), s.process.Wait() }

// unlisted returns the names of the sandboxes that are being made or removed, or are spares.
func (s *server) unlisted() (names []string) {
	marks, _ := filepath.Glob(filepath.Join(s.user.Data(), "changes", "*"))
	for _, mark := range marks {
		if name, err := os.Readlink(mark); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// untilSwept has list remove what a server that was killed has left.
func (s *server) untilSwept() {
	s.t.Helper()
	harness.Until(s.t, "nothing is left over", func() bool {
		if s.unlisted() != nil {
			s.made()
		}
		return s.unlisted() == nil
	})
}

func (s *server) read(path string) string {
	s.t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(s.t, err)
	return string(text)
}

// An object is one of JSON.
type object = map[string]any

// An answer is a whole response.
type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// is requires that status, and a body that has each of words.
func (a answer) is(status int, words ...string) answer {
	a.t.Helper()
	require.Equal(a.t, status, a.status, a.body)
	for _, word := range words {
		require.Contains(a.t, a.body, word)
	}
	return a
}

func decode[Value any](a answer) (value Value) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.body), &value), a.body)
	return value
}

// request takes "METHOD /path", and headers as a name and then its value.
func (s *server) request(route string, body io.Reader, headers ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(harness.Context(s.t), method, s.url+path, body)
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func (s *server) send(r *http.Request) answer {
	s.t.Helper()
	response, err := transport.RoundTrip(r)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answer{s.t, response.StatusCode, response.Header, string(body)}
}

// call makes a request with a key. body may be nil.
func (s *server) call(key, route string, body object, headers ...string) answer {
	s.t.Helper()
	var text []byte
	if body != nil {
		text = encode(s.t, body)
	}
	return s.send(s.request(route, bytes.NewReader(text), append(headers, "X-Api-Key", key)...))
}

func encode(t *testing.T, body object) []byte {
	t.Helper()
	text, err := json.Marshal(body)
	require.NoError(t, err)
	return text
}

// A box is a served sandbox.
type box struct {
	server       *server
	ID           string `json:"sandboxID"`
	Token        string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

// create makes one of the server's image, unless options, which may be nil, name a template.
func (s *server) create(key string, options object, headers ...string) box {
	s.t.Helper()
	return s.boxOf(s.call(key, "POST /v2/sandboxes", s.withImage(options), headers...))
}

func (s *server) withImage(options object) object {
	body := object{"templateID": s.image}
	maps.Copy(body, options)
	return body
}

func (s *server) boxOf(created answer) box {
	s.t.Helper()
	b := decode[box](created.is(http.StatusCreated))
	b.server = s
	return b
}

// request is one to the sandbox's commands and files, with its token.
func (b box) request(route string, body io.Reader, headers ...string) *http.Request {
	b.server.t.Helper()
	return b.server.request(route, body, append([]string{"E2b-Sandbox-Id", b.ID, "X-Access-Token", b.Token}, headers...)...)
}

// startRequest is the one that starts a script.
func (b box) startRequest(script string) *http.Request {
	b.server.t.Helper()
	text := encode(b.server.t, object{"process": object{"cmd": "/bin/sh", "args": []string{"-c", script}}, "stdin": false})
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(text))), text...)
	return b.request("POST /process.Process/Start", bytes.NewReader(frame), "Content-Type", "application/connect+json")
}

// sh returns the stdout of a script that must succeed.
func (b box) sh(script string) string {
	t := b.server.t
	t.Helper()
	var stdout, stderr []byte
	status := "no end"
	for frames := []byte(b.server.send(b.startRequest(script)).is(http.StatusOK).body); len(frames) > 0; {
		var message struct {
			Event struct {
				Data struct{ Stdout, Stderr []byte }
				End  *struct{ Status string }
			}
			Error object
		}
		end := 5 + binary.BigEndian.Uint32(frames[1:])
		require.NoError(t, json.Unmarshal(frames[5:end], &message))
		require.Nil(t, message.Error)
		frames, stdout, stderr = frames[end:], append(stdout, message.Event.Data.Stdout...), append(stderr, message.Event.Data.Stderr...)
		if message.Event.End != nil {
			status = message.Event.End.Status
		}
	}
	require.Equal(t, "exit status 0", status, "%s\n%s%s", script, stdout, stderr)
	return string(stdout)
}
