// Package carriertest runs a carrier and a real Device inside a test binary.
package carriertest

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"a13n-sandbox/daemon"
	"a13n-sandbox/session"
	"a13n-sandbox/session/worker"
)

// The Device's limits are small enough for a test to pass them.
const (
	RequestBytes = 256 << 10
	FileBytes    = 32 << 20
)

// A Daemon is a Device that is being served. Main fills it in.
type Daemon struct {
	Device *daemon.Device
	// Directory is for the carrier's own files.
	Directory string
	// Address is what the carrier logged as such.
	Address string
	Logs    *observer.ObservedLogs
}

// Main is a TestMain that runs the tests while serve does. A process can have only one Device, so they share it.
func Main(m *testing.M, d *Daemon, serve func(context.Context, *zap.Logger) error) {
	run := func() error { return d.run(m, serve) }
	if worker.Requested(os.Args[1:]) {
		run = worker.Run
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (d *Daemon) run(m *testing.M, serve func(context.Context, *zap.Logger) error) (err error) {
	if d.Directory, err = os.MkdirTemp("", "carrier"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.Directory)) }()

	core, logs := observer.New(zap.DebugLevel)
	listening := make(chan struct{})
	log := zap.New(core, zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Message == "listening" {
			close(listening)
		}
		return nil
	}))
	limits := session.DefaultLimits()
	limits.RequestBytes, limits.FileBytes = RequestBytes, FileBytes
	d.Device, err = daemon.New(daemon.Options{DeviceID: "test", Version: "0.0.0", DefaultWorkingDirectory: d.Directory, DisconnectGrace: time.Minute, Sessions: session.Options{
		Execution: session.Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), AllowSudo: true},
		Commands:  session.Commands{FullControl: true},
		Limits:    limits,
	}}, log)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- serve(ctx, log) }()
	select {
	case err := <-served:
		return errors.Join(errors.New("the carrier did not start"), err)
	case <-listening:
	}
	d.Logs, d.Address = logs, fmt.Sprint(logs.FilterMessage("listening").All()[0].ContextMap()["address"])
	m.Run() // sets the exit code
	stop()
	return <-served
}

// Certificate writes a self-signed certificate for 127.0.0.1 and its key, and returns what trusts it.
func Certificate(t *testing.T) (certFile, keyFile string, client *tls.Config) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)

	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	require.NoError(t, os.WriteFile(certFile, certPEM, 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(certPEM))
	return certFile, keyFile, &tls.Config{RootCAs: roots}
}
