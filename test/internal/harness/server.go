//go:build linux

package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
)

// A Server is a running daemon on a networked carrier.
type Server struct {
	*Launch
	// Endpoint has no URL under WebSocket, where the daemon dials.
	Endpoint client.Endpoint
	// CAFile is set under TLS.
	TokenFile, CAFile string

	// wanted has a request for each connection that the Host is to accept.
	wanted  chan acceptance
	exited  chan struct{}
	exitErr error
	stop    func() error
}

type acceptance struct {
	options client.Options
	report  func(*client.Device, error)
}

// Serve starts a daemon on a networked carrier, and does not connect to it.
func Serve(t testing.TB, config Config) *Server {
	t.Helper()
	s := &Server{Launch: Prepare(t, config), Endpoint: client.Endpoint{Token: rand.Text()}, exited: make(chan struct{})}
	s.TokenFile = filepath.Join(s.Cmd.Dir, "token")
	s.writePrivate(t, config, s.TokenFile, s.Endpoint.Token+"\n")
	t.Cleanup(func() { assert.NotContains(t, s.Log.String(), strings.TrimSpace(s.read(t, s.TokenFile))) })

	carrier := cmp.Or(config.Carrier, CarrierOf(t))
	s.set("TRANSPORT", string(carrier))
	switch {
	case carrier == WebSocket:
		s.set("REVERSE_WS_CREDENTIAL_FILE", s.TokenFile)
		s.set("REVERSE_WS_URL", "ws://"+config.Proxy.Before(t, s.host(t)))
		s.start(t)
	case config.Socket:
		socket := filepath.Join(s.Cmd.Dir, "envd.sock")
		s.set("GRPC_SOCKET", socket)
		s.start(t)
		s.Address(t, "listening")
		s.Endpoint = client.Endpoint{URL: "unix://" + socket}
	default:
		scheme := s.secure(t, config, carrier)
		s.start(t)
		s.Endpoint.URL = scheme + "://" + config.Proxy.Before(t, s.Address(t, "listening"))
	}
	return s
}

func (s *Server) set(name, value string) { s.Cmd.Env = append(s.Cmd.Env, "A13N_ENVD_"+name+"="+value) }

func (s *Server) read(t testing.TB, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// writePrivate makes a file that only the daemon's account can read.
func (s *Server) writePrivate(t testing.TB, config Config, path, content string) {
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	if config.Ordinary {
		require.NoError(t, os.Chown(path, s.Account.UID, s.Account.GID))
	}
}

// secure sets up a TCP listener, and returns its URL's scheme.
func (s *Server) secure(t testing.TB, config Config, carrier Carrier) string {
	prefix := strings.ToUpper(string(carrier))
	s.set(prefix+"_BIND", "127.0.0.1:0")
	s.set(prefix+"_CREDENTIAL_FILE", s.TokenFile)
	if !config.TLS {
		s.set(prefix+"_PLAINTEXT_SCOPE", "loopback")
		return string(carrier)
	}
	certificate, keyFile := NewCertificate(t), filepath.Join(s.Cmd.Dir, "key.pem")
	s.CAFile, s.Endpoint.TLS = filepath.Join(s.Cmd.Dir, "certificate.pem"), certificate.Trust()
	s.writePrivate(t, config, s.CAFile, certificate.PEM)
	s.writePrivate(t, config, keyFile, certificate.KeyPEM)
	s.set(prefix+"_TLS_CERT_FILE", s.CAFile)
	s.set(prefix+"_TLS_KEY_FILE", keyFile)
	return string(carrier) + "s"
}

// host starts what the daemon dials, which keeps it waiting until Connect is called.
func (s *Server) host(t testing.TB) (address string) {
	s.wanted = make(chan acceptance)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case a := <-s.wanted:
			a.report(client.Accept(w, r, s.Endpoint.Token, a.options))
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(host.Close)
	return host.Listener.Addr().String()
}

func (s *Server) start(t testing.TB) {
	s.Cmd.WaitDelay = Patience
	// A group, since a launcher may not pass signals on. Unlike stdio, nothing else ends it if the test dies.
	s.Cmd.SysProcAttr.Setpgid, s.Cmd.SysProcAttr.Pdeathsig = true, syscall.SIGTERM
	require.NoError(t, s.Cmd.Start())
	go func() {
		defer close(s.exited)
		s.exitErr = s.Cmd.Wait()
	}()
	s.stop = sync.OnceValue(func() error {
		s.signal(syscall.SIGTERM)
		defer time.AfterFunc(Patience, func() { s.signal(syscall.SIGKILL) }).Stop()
		<-s.exited
		return s.exitErr
	})
	t.Cleanup(func() { assert.NoError(t, s.stop(), "the daemon's exit") })
}

// Kill ends the daemon with a signal, and returns once all that shares its stderr has gone too.
func (s *Server) Kill(signal syscall.Signal) {
	s.signal(signal)
	<-s.exited
	s.exitErr = nil // it was asked for
}

func (s *Server) signal(signal syscall.Signal) {
	select {
	case <-s.exited:
	default:
		_ = syscall.Kill(-s.Cmd.Process.Pid, signal) // it may just have gone
	}
}

// Address waits for the daemon to log a message, and returns the address in it.
func (s *Server) Address(t testing.TB, message string) string {
	t.Helper()
	var entry struct{ Msg, Message, Address string }
	Until(t, "the daemon logs "+message, func() bool {
		for line := range strings.Lines(s.Log.String()) {
			if json.Unmarshal([]byte(line), &entry) == nil && cmp.Or(entry.Msg, entry.Message) == message {
				return true
			}
		}
		select {
		case <-s.exited:
			require.FailNow(t, "the daemon exited", s.exitErr)
		default:
		}
		return false
	})
	return entry.Address
}

// TryConnect dials the daemon, or accepts its next WebSocket. The caller closes the Device.
func (s *Server) TryConnect(ctx context.Context, options client.Options) (device *client.Device, err error) {
	if s.wanted == nil {
		return client.Dial(ctx, s.Endpoint, options)
	}
	reported := make(chan struct{})
	select {
	case s.wanted <- acceptance{options, func(d *client.Device, e error) { device, err = d, e; close(reported) }}:
		<-reported
		return device, err
	case <-s.exited:
		return nil, fmt.Errorf("the daemon exited: %s", s.Cmd.ProcessState)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Connect makes a connection that lasts until the test ends, unless its Device is closed.
func (s *Server) Connect(t testing.TB, options client.Options) *Daemon {
	t.Helper()
	device, err := s.TryConnect(Context(t), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return &Daemon{s.Launch, device, s.stop}
}
