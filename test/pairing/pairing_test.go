package pairing

import (
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/harness"
)

func TestPairingIsNeededOnceAndEndsWithRevocation(t *testing.T) {
	t.Parallel()
	h, s := newHost(t), newState(t)
	h.answer(pending("/settings"), nil)
	first := s.connect(t, h.URL, "--name", "Build box")
	first.says("Open: " + h.URL + "/settings\n")
	credential := s.read(t, "credential")
	h.answer(nil, nil)
	descriptor := h.device().Descriptor()
	assert.Equal(t, "Build box", descriptor.GetDisplayName())
	s.connect(t, "lab").fails("another a13n-envd is using")
	first.stop()
	assert.Equal(t, 1, strings.Count(first.Log.String(), "Verification code: "+codeOf(credential)+"\n"))

	assert.Regexp(t, `^[0-9a-f]{64}$`, credential)
	assert.Equal(t, descriptor.GetDeviceId(), s.read(t, "../../device-id"))
	assert.JSONEq(t, fmt.Sprintf(`{"url":"http://%s/","name":"Build box","ca_file":null,
		"registration":{"resource_id":"r","websocket_url":"ws://%[1]s/socket"}}`, h.Listener.Addr()), s.read(t, "host.json"))
	for name, mode := range map[string]fs.FileMode{"../..": 0o700, ".": 0o700, "runtime": 0o700, "credential": 0o600, "host.json": 0o600} {
		info, err := os.Stat(s.path(name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm(), name)
	}

	asked, _ := h.seen()
	second := s.connect(t, "lab")
	device := h.device()
	assert.Equal(t, descriptor.GetDeviceId(), device.Descriptor().GetDeviceId())
	assert.Equal(t, "Build box", device.Descriptor().GetDisplayName())
	h.answer(nil, respond(http.StatusForbidden, ""))
	require.NoError(t, device.Close())
	output := second.fails("To pair again")
	assert.NotContains(t, first.Log.String()+output, credential)
	assert.Equal(t, credential, s.read(t, "credential"))
	askedSince, _ := h.seen()
	assert.Equal(t, asked, askedSince)

	h.answer(nil, nil)
	s.connect(t, h.URL, "--instance", "second")
	assert.NotEqual(t, descriptor.GetDeviceId(), h.device().Descriptor().GetDeviceId())
}

func TestTheAuditLogNamesTheSavedHost(t *testing.T) {
	t.Parallel()
	h, log := newHost(t), t.TempDir()+"/logs/audit.log"
	newState(t).connect(t, h.URL, "--audit-log", log)
	h.device()
	records, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Contains(t, string(records), `"principal":"connect:host=lab","session":"","action":"initialize"`)
}

func TestSavedStateOpens(t *testing.T) {
	t.Parallel()
	h, s := newHost(t), newState(t)
	id, credential := "device-"+strings.Repeat("0f", 16), strings.Repeat("a", 64)
	h.admit(credential)
	s.write(t, "credential", credential)
	s.write(t, "../../device-id", id)
	s.write(t, "host.json", fmt.Sprintf(`{"url":"http://%s/","name":null,"ca_file":null,
		"registration":{"resource_id":"r","websocket_url":"ws://%[1]s/socket"}}`, h.Listener.Addr()))
	s.connect(t, "lab")
	assert.Equal(t, id, h.device().Descriptor().GetDeviceId())
}

func TestDamagedStateIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	h, other := newHost(t), newHost(t)
	for _, c := range []struct{ file, content, reason string }{
		{"credential", "short", "must hold 64 lower-case hex digits"},
		{"host.json", `{"url":`, "is damaged"},
		{"host.json", `{"url":"` + h.URL + `","extra":1}`, `unknown field "extra"`},
		{"host.json", `{"url":"` + other.URL + `"}`, "lab is saved for " + other.URL},
		{"host.json", `{"url":"` + h.URL + `","registration":{"websocket_url":"` + other.URL + `/socket"}}`, "another origin"},
	} {
		s := newState(t)
		s.write(t, c.file, c.content)
		s.connect(t, h.URL).fails(c.reason)
		assert.Equal(t, c.content, s.read(t, c.file))
	}
	newState(t).connect(t, "lab").fails("no Host is saved as lab")
}

func TestBadRepliesAreRefusedWithTheirReason(t *testing.T) {
	t.Parallel()
	other := newHost(t)
	for reason, answer := range map[string]http.HandlerFunc{
		"redirect is never followed":       http.RedirectHandler(other.URL+"/api/envd/pair", http.StatusTemporaryRedirect).ServeHTTP,
		"another origin":                   approve(other.URL + "/socket"),
		"query":                            approve("/socket?a=b"),
		"does not follow from this Device": respond(200, `{"status":"pending","challenge":{"verification_code":"\u001b[2J"}}`),
		"not a pairing reply":              respond(200, "<html>"),
		"at most 65536 bytes":              respond(200, `{"status":"pending"}`+strings.Repeat(" ", 64<<10)),
		"offers no pairing":                respond(404, ""),
		"To pair again":                    respond(403, `{"error":{"code":"device_revoked"}}`),
		"Forbidden (�[2J��[credential])":   respond(403, `{"error":{"message":"\u001b[2J\u009b\n$TOKEN"}}`),
	} {
		h, s := newHost(t), newState(t)
		h.answer(answer, nil)
		assert.NotContains(t, s.connect(t, h.URL).fails(reason), "\x1b")
		assert.Contains(t, s.read(t, "host.json"), `"registration": null`)
	}
	applicants, dials := other.seen()
	assert.Empty(t, applicants)
	assert.Zero(t, dials)
}

func TestPairingWaitsOutFaultsAndShowsNoForeignPage(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.answer(respond(503, `{"error":{"message":"starting"}}`), nil)
	d := newState(t).connect(t, h.URL)
	d.says("503 Service Unavailable (starting)")
	h.answer(pending(newHost(t).URL), nil)
	d.says("Verification code")
	h.answer(nil, nil)
	d.says("Approved")
	assert.NotContains(t, d.Log.String(), "Open:")
}

func TestOnlyATrustedCertificateGetsTheCredential(t *testing.T) {
	t.Parallel()
	h, caFile := newSecureHost(t)
	_, otherCA := newSecureHost(t)
	s := newState(t)
	s.connect(t, h.URL).fails("certificate is not trusted")
	s.connect(t, h.URL, "--ca-file", otherCA).fails("certificate is not trusted")
	s.connect(t, h.URL, "--ca-file", writeFile(t, "text")).fails("no certificate in PEM form")
	applicants, _ := h.seen()
	assert.Empty(t, applicants)

	d := s.connect(t, h.URL, "--ca-file", caFile)
	h.device()
	d.stop()
	d = s.connect(t, "lab")
	h.device()
	d.stop()
	s.connect(t, "lab", "--ca-file", otherCA).fails("certificate is not trusted")
}

func TestACertificateForAnotherNameIsNotBlamedOnItsCA(t *testing.T) {
	t.Parallel()
	h, caFile := newSecureHost(t)
	byName := strings.Replace(h.URL, "127.0.0.1", "localhost", 1)
	assert.NotContains(t, newState(t).connect(t, byName, "--ca-file", caFile).fails("certificate is for another name"), "--ca-file")
}

func TestAHostThatRefusesTheHandshakeIsNotRetried(t *testing.T) {
	t.Parallel()
	h, caFile := newSecureHost(t, func(c *tls.Config) { c.ClientAuth, c.MaxVersion = tls.RequireAnyClientCert, tls.VersionTLS12 })
	newState(t).connect(t, h.URL, "--ca-file", caFile).fails("refused the TLS handshake")
}

func TestPairingAndServingGoThroughTheProxy(t *testing.T) {
	t.Parallel()
	h, caFile := newSecureHost(t)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodConnect, r.Method)
		tunnels.Add(1)
		far, err := net.Dial("tcp", h.Listener.Addr().String())
		if !assert.NoError(t, err) {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			defer near.Close()
			_, _ = io.Copy(near, far)
		}()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	// 0.0.0.0 also means this machine, but is not exempt from a proxy as 127.0.0.1 is.
	start(t, []string{"HTTPS_PROXY=" + proxy.URL}, "connect", strings.Replace(h.URL, "127.0.0.1", "0.0.0.0", 1), "--ca-file", caFile)
	h.device()
	assert.EqualValues(t, 2, tunnels.Load())
}

func TestLocalhostInAContainerIsExplained(t *testing.T) {
	t.Parallel()
	// A socket that is bound and does not listen refuses, and keeps its port from others.
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	memory, err := os.MkdirTemp("/dev/shm", "a13n-pairing-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(memory)) })

	d := start(t, []string{"container=podman"}, "connect", fmt.Sprint("http://127.0.0.1:", address.(*syscall.SockaddrInet4).Port), "--state-dir", memory)
	d.says("--network host")
	assert.Contains(t, d.Log.String(), memory+" is not on a volume")
	d.stop()
}

func TestAPairingThatIsKilledAnywhereResumes(t *testing.T) {
	t.Parallel()
	// One whole run gives the span over which the kills are spread.
	h := newHost(t)
	d := newState(t).connect(t, h.URL)
	began := time.Now()
	h.socket().Abort()
	span := time.Since(began)
	d.stop()

	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		h, s := newHost(t), newState(t)
		killed := s.connect(t, h.URL)
		time.Sleep(time.Duration(random.Float64() * float64(span)))
		killed.signal(syscall.SIGKILL)

		resumed := s.connect(t, h.URL)
		for { // the killed daemon may have left a socket
			device, err := client.Connect(harness.Context(t), h.socket(), client.Options{})
			if err == nil {
				resumed.stop()
				_ = device.Close()
				break
			}
		}
		applicants, _ := h.seen()
		for _, a := range applicants {
			require.Equal(t, applicant{s.read(t, "../../device-id"), "default", s.read(t, "credential")}, a)
		}
		entries, err := os.ReadDir(s.path(""))
		require.NoError(t, err)
		require.Len(t, entries, 3, "the credential, the record and the runtime directory")
	}
}
