// Package pairing tests connect and the reverse WebSocket of the built daemon, against a mock Host on loopback.
package pairing

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/proto/wsconn"
	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// An applicant is who asked to be paired.
type applicant struct {
	DeviceID   string `json:"device_id"`
	Name       string `json:"name"`
	credential string
}

// A host approves at once, and takes the socket of anyone that it has approved.
type host struct {
	*httptest.Server
	t       *testing.T
	sockets chan *wsconn.Conn

	mu         sync.Mutex
	applicants []applicant
	dials      int
	// These replace the usual answers.
	onPair, onDial http.HandlerFunc
}

func newHost(t *testing.T) *host {
	h := unstartedHost(t)
	h.Start()
	return h
}

// newSecureHost also returns the file that makes it trusted.
func newSecureHost(t *testing.T, adjust ...func(*tls.Config)) (h *host, caFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4zero}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	h = unstartedHost(t)
	h.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	for _, change := range adjust {
		change(h.TLS)
	}
	h.StartTLS()
	return h, writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
}

func unstartedHost(t *testing.T) *host {
	h := &host{t: t, sockets: make(chan *wsconn.Conn, 256)}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/envd/pair", h.pair)
	routes.HandleFunc("GET /socket", h.dial)
	h.Server = httptest.NewUnstartedServer(routes)
	h.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(h.Close)
	return h
}

func (h *host) pair(w http.ResponseWriter, r *http.Request) {
	a := applicant{credential: token(r)}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if decoder.Decode(&a) != nil {
		return // it was killed
	}
	assert.Equal(h.t, "application/json", r.Header.Get("Content-Type"))
	h.mu.Lock()
	h.applicants = append(h.applicants, a)
	answer := h.onPair
	h.mu.Unlock()
	if answer == nil {
		answer = approve("/socket")
	}
	answer(w, r)
}

func (h *host) dial(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.dials++
	answer, known := h.onDial, len(h.applicants) > 0 && h.applicants[len(h.applicants)-1].credential == token(r)
	h.mu.Unlock()
	switch {
	case answer != nil:
		answer(w, r)
	case !known:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		assert.Empty(h.t, r.Header.Get("Sec-WebSocket-Extensions"))
		if conn, err := wsconn.Accept(w, r, wire.MessageLimits{ControlBytes: 1 << 20, DataBytes: 1 << 20}); err == nil {
			h.sockets <- conn
		}
	}
}

func (h *host) answer(onPair, onDial http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.onPair, h.onDial = onPair, onDial
}

// admit stands for a pairing that was made earlier.
func (h *host) admit(credential string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.applicants = append(h.applicants, applicant{credential: credential})
}

func (h *host) seen() (applicants []applicant, dials int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.applicants, h.dials
}

// socket waits for the daemon's next dial.
func (h *host) socket() *wsconn.Conn {
	h.t.Helper()
	select {
	case conn := <-h.sockets:
		h.t.Cleanup(func() { _ = conn.Close() })
		return conn
	case <-time.After(harness.Patience):
		require.FailNow(h.t, "the daemon did not dial")
		return nil
	}
}

func (h *host) greet(conn *wsconn.Conn) *client.Device {
	h.t.Helper()
	device, err := client.Connect(harness.Context(h.t), conn, client.Options{})
	require.NoError(h.t, err)
	h.t.Cleanup(func() { _ = device.Close() })
	return device
}

func (h *host) device() *client.Device { return h.greet(h.socket()) }

func token(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func codeOf(credential string) string {
	sum := sha256.Sum256([]byte(credential))
	return fmt.Sprintf("%X-%X", sum[12:14], sum[14:16])
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.NewReplacer("$CODE", codeOf(token(r)), "$TOKEN", token(r)).Replace(body))
	}
}

func approve(socket string) http.HandlerFunc {
	return respond(http.StatusOK, `{"status":"approved","resource_id":"r","websocket_url":"`+socket+`","later":1}`)
}

func pending(page string) http.HandlerFunc {
	return respond(http.StatusOK, `{"status":"pending","challenge":{"verification_code":"$CODE"},"approval_url":"`+page+`","poll_after_seconds":0}`)
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
