//go:build linux

package deploy

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// hostName is in httptest's certificate. Pods find the mock under it, in their hosts file.
const hostName = "example.com"

var greeting = client.Options{Version: eipv1.Version_EIP_0_4}

// A host pairs with any Device at once.
type host struct {
	*httptest.Server
	devices chan *client.Device

	mu sync.Mutex
	// paired has the name of each Device that asked, by its credential.
	paired map[string]string
}

// newHost returns a host that is not yet started.
func newHost(t *testing.T, listener net.Listener) *host {
	h := &host{devices: make(chan *client.Device, 16), paired: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/envd/pair", h.pair)
	routes.HandleFunc("GET /socket", h.accept)
	routes.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	h.Server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	t.Cleanup(h.Close)
	return h
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (h *host) pair(w http.ResponseWriter, r *http.Request) {
	var applicant struct{ Name string }
	if err := json.NewDecoder(r.Body).Decode(&applicant); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paired[bearer(r)] = applicant.Name
	_, _ = io.WriteString(w, `{"status":"approved","resource_id":"r","websocket_url":"/socket"}`)
}

func (h *host) accept(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	_, known := h.paired[bearer(r)]
	h.mu.Unlock()
	if !known {
		w.WriteHeader(http.StatusUnauthorized)
	} else if device, err := client.Accept(w, r, bearer(r), greeting); err == nil {
		h.devices <- device
	}
}

func (h *host) names() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range h.paired {
		names = append(names, name)
	}
	return names
}

// namedURL is the started TLS host's, as a pod knows it.
func (h *host) namedURL() string {
	return fmt.Sprintf("https://%s:%d", hostName, h.Listener.Addr().(*net.TCPAddr).Port)
}

func (h *host) authority() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.Certificate().Raw}))
}

// device waits for the next Device to dial.
func (h *host) device(t *testing.T) *client.Device {
	t.Helper()
	select {
	case device := <-h.devices:
		t.Cleanup(func() { _ = device.Close() })
		return device
	case <-time.After(harness.Patience):
		require.FailNow(t, "no Device dialled")
		return nil
	}
}

type session struct {
	*client.Session
	t *testing.T
}

func open(t *testing.T, device *client.Device, configuration *eipv1.SessionConfiguration) session {
	t.Helper()
	opened, err := device.OpenSession(harness.Context(t), client.SessionOptions{Configuration: configuration})
	require.NoError(t, err)
	return session{opened, t}
}

// sh returns all that a script prints.
func (s session) sh(script string) string {
	s.t.Helper()
	var output strings.Builder
	_, err := s.Run(harness.Context(s.t), client.Argv("sh", "-c", "exec 2>&1; "+script), client.Streams{Stdout: &output})
	require.NoError(s.t, err)
	return strings.TrimSpace(output.String())
}

// checkSandbox checks what every deployment promises a Session.
func (s session) checkSandbox() {
	s.t.Helper()
	assert.Equal(s.t, "sandbox /workspace", s.sh(`echo "$(id -un)" "$PWD" $(ls -A)`))
	assert.Equal(s.t, "written", s.sh("echo written >file; cat file; rm file"))
	assert.Equal(s.t, "1", s.sh("sudo -n true 2>/dev/null; echo $?"))
	assert.Empty(s.t, s.sh("ls -A /var/lib/a13n-envd /var/run/secrets 2>/dev/null | grep -v :"))
	assert.Regexp(s.t, `^CapEff:\s+0+\nNoNewPrivs:\s+1\nSeccomp:\s+2$`, s.sh("grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status"))
	assert.Equal(s.t, 3000000, len(s.sh("head -c 3000000 /dev/zero | tr '\\0' x")), "output that is spooled")
}

// checkCleanUp checks that the daemon can end what a Session leaves, even once its worker is dead.
func checkCleanUp(t *testing.T, device *client.Device) {
	t.Helper()
	doomed, witness := open(t, device, nil), open(t, device, nil)
	pid := doomed.sh(`echo $(setsid --fork sh -c 'echo $$; exec sleep 1000 >/dev/null 2>&1')`)
	alive := func() bool { return witness.sh("test -d /proc/"+pid+" && echo yes") == "yes" }
	require.True(t, alive())
	_, err := doomed.Run(harness.Context(t), client.Argv("sh", "-c", "kill -KILL $PPID; exec sleep 1000"), client.Streams{})
	require.Error(t, err)
	harness.Until(t, "the daemon has ended the orphan", func() bool { return !alive() })
}
