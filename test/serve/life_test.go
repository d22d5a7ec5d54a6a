//go:build linux

package serve

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/freeze"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"

	"github.com/stretchr/testify/require"
)

func TestAFullServerAnswers429UntilASandboxGoes(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "1")
	first := s.create(aliceKey, nil)
	refusal := s.call(bobKey, "POST /v2/sandboxes", s.withImage(nil)).is(http.StatusTooManyRequests, "the server is full")
	require.Equal(t, "1", refusal.header.Get("Retry-After"))
	s.call(aliceKey, "POST /sandboxes/"+first.ID+"/fork", nil).is(http.StatusCreated, `[{"error":{"code":429`)
	require.Equal(t, "well\n", first.sh("echo well"))

	s.call(aliceKey, "DELETE /sandboxes/"+first.ID, nil).is(http.StatusNoContent)
	s.create(bobKey, nil)
}

// listed returns the IDs of a key's sandboxes, latest first.
func (s *server) listed(key string) (ids []string) {
	s.t.Helper()
	for _, b := range decode[[]box](s.call(key, "GET /v2/sandboxes", nil).is(http.StatusOK)) {
		ids = append(ids, b.ID)
	}
	return ids
}

// made returns the names of all the account's sandboxes.
func (s *server) made() (names []string) {
	s.t.Helper()
	for _, row := range decode[[]struct{ Name string }](answer{t: s.t, body: s.user.Run("list", "--json")}) {
		names = append(names, row.Name)
	}
	return names
}

// begin sends a create, and waits for no answer.
func (s *server) begin(key, template string, headers ...string) net.Conn {
	s.t.Helper()
	body := encode(s.t, object{"templateID": template})
	return s.open(head("POST /v2/sandboxes", append(headers, "X-Api-Key: "+key, fmt.Sprint("Content-Length: ", len(body)))...) + string(body))
}

// withStart returns an image whose sandboxes run script when they start.
func (s *server) withStart(script string) string {
	s.t.Helper()
	start := imagetest.Tar(s.t, imagetest.Directory("etc/a13n-sandbox", 0o755), imagetest.File("etc/a13n-sandbox/start", "#!/bin/sh\n"+script, 0o755))
	return imagetest.Push(s.t, s.registry+"/started:1", imagetest.Image(s.t, imagetest.Config{Env: []string{"PATH=/bin"}}, imagetest.BusyBoxLayer(s.t), start))
}

// heldStart ends once the sandbox has /go.
const heldStart = "touch /begun; until [ -e /go ]; do sleep 0.01; done; touch /ready"

// starting returns the name of the one sandbox that is not among known, once that runs heldStart.
func (s *server) starting(known ...string) (name string) {
	s.t.Helper()
	harness.Until(s.t, "a sandbox runs its start script", func() bool {
		name = strings.Join(slices.DeleteFunc(s.made(), func(name string) bool { return slices.Contains(known, name) }), " ")
		return name != "" && s.user.Command("exec", name, "--", "test", "-e", "/begun").Run() == nil
	})
	return name
}

func TestARetriedCreateMakesOneSandboxThatIsReady(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "2")
	image, retry := s.withStart(heldStart), "Idempotency-Key: once"

	// The server is killed before the first try is ready.
	s.begin(aliceKey, image, retry)
	unready := s.starting()
	require.Empty(t, s.listed(aliceKey))
	s.kill()
	s.start()
	require.Empty(t, s.made())

	// The second try's client leaves, and two more come.
	second := s.begin(aliceKey, image, retry)
	name := s.starting(unready)
	require.NoError(t, second.Close())
	third, fourth := s.begin(aliceKey, image, retry), s.begin(aliceKey, image, retry)
	// One that is being made takes one place, and the same word from another key is another request.
	bobs := s.create(bobKey, nil, "Idempotency-Key", "once")
	s.user.Sh(name, "touch /go")
	made := s.boxOf(s.answerOn(third))
	require.Equal(t, name, made.ID)
	require.Equal(t, made, s.boxOf(s.answerOn(fourth)))
	made.sh("test -e /ready")

	// The answer was lost, and the server too. It is full by now.
	s.kill()
	s.start()
	require.Equal(t, made, s.boxOf(s.answerOn(s.begin(aliceKey, image, retry))))
	s.call(bobKey, "POST /v2/sandboxes", s.withImage(nil)).is(http.StatusTooManyRequests)
	require.ElementsMatch(t, []string{name, bobs.ID}, s.made())
}

func TestASandboxWhoseClientHasLeftIsDeleted(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "1")
	client := s.begin(aliceKey, s.withStart(heldStart))
	name := s.starting()
	require.NoError(t, client.Close())
	harness.Until(t, "the request has ended", func() bool { return strings.Contains(s.audit(), "sandbox.create") })
	_ = s.user.Command("exec", name, "--", "touch", "/go").Run() // which may be ended with the sandbox
	harness.Until(t, "the sandbox has ended", func() bool { return strings.Contains(s.audit(), "its client left") })
	require.Empty(t, s.made())
	s.create(aliceKey, nil)
}

func TestTheStartScriptRunsOnceAtEachStart(t *testing.T) {
	s := newServer(t)
	b := s.create(aliceKey, object{"templateID": s.withStart("printf x >>/starts")})
	do := func(verb string, body object, status int) {
		s.call(aliceKey, "POST /sandboxes/"+b.ID+"/"+verb, body).is(status)
	}
	s.kill()
	s.start()
	do("pause", nil, http.StatusNoContent)
	do("connect", nil, http.StatusCreated)
	require.Equal(t, "x", b.sh("cat /starts"))

	do("pause", object{"memory": false}, http.StatusNoContent)
	do("connect", nil, http.StatusCreated)
	require.Equal(t, "xx", b.sh("cat /starts"))

	// As at the machine's restart.
	s.kill()
	s.user.Run("stop", b.ID)
	s.start()
	require.Equal(t, "xxx", b.sh("cat /starts"))
}

func TestASandboxWhoseWorkerWasKilledGoesOn(t *testing.T) {
	s := newServer(t)
	b := s.create(aliceKey, nil)
	b.sh("echo kept >/tmp/word")
	killed := 0
	for _, pid := range freeze.Descendants([]int{s.process.Process.Pid}) {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "envd-worker\n" && syscall.Kill(pid, syscall.SIGKILL) == nil {
			killed++
		}
	}
	require.NotZero(t, killed)
	harness.Until(t, "it answers again", func() bool { return s.send(b.request("GET /files?path=/tmp/word", nil)).status == http.StatusOK })
	require.Equal(t, "kept\n", b.sh("cat /tmp/word"))
}

func TestASandboxThatWasCopiedLeavesNoZombie(t *testing.T) {
	s := newServer(t)
	b := s.create(aliceKey, nil)
	s.call(aliceKey, "POST /sandboxes/"+b.ID+"/snapshots", nil).is(http.StatusCreated)
	s.call(aliceKey, "DELETE /sandboxes/"+b.ID, nil).is(http.StatusNoContent)
	harness.Until(t, "the server has no child", func() bool { return len(freeze.Descendants([]int{s.process.Process.Pid})) == 0 })
}

func TestOneKeysSlowRegistryKeepsNoOtherWaiting(t *testing.T) {
	const startingAtOnce = 16
	pulls := make(chan struct{}, 4*startingAtOnce)
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/") {
			pulls <- struct{}{}
			<-r.Context().Done()
		}
	}))
	registry := slow.Listener.Addr().String()
	s := newServer(t, "--allow-image", registry+"/*")
	defer slow.Close()
	defer s.kill()
	for range startingAtOnce {
		s.begin(aliceKey, registry+"/slow:1")
	}
	harness.Until(t, "all the pulls wait", func() bool { return len(pulls) >= startingAtOnce })
	require.Equal(t, "well\n", s.create(bobKey, nil).sh("echo well"))
}

func TestAServerLeavesAnothersSandboxesOnTheirEngine(t *testing.T) {
	t.Parallel()
	onEngine := func() *server {
		u := users.New(t, users.Range)
		u.Driver("container")
		u.Env = append(u.Env, "A13N_SANDBOX_IMAGE="+harness.ImageName())
		return serveAs(t, u, "--driver", "container")
	}
	first := onEngine()
	b := first.create(aliceKey, object{"templateID": "blank", "allow_internet_access": false})
	defer first.user.Command("delete", "--yes", b.ID).Run() //nolint:errcheck // the test fails if it has gone
	require.Empty(t, onEngine().listed(aliceKey))
	require.Equal(t, "well\n", b.sh("echo well"))
}
