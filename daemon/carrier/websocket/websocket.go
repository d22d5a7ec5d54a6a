// Package websocket serves a Host that the daemon dials, so that the Device needs no open port.
package websocket

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/listen"
	"a13n-sandbox/daemon/carrier/websocket/outbound"
	"a13n-sandbox/daemon/internal/credential"
	"a13n-sandbox/proto/wsconn"
)

// stableAfter is how long a connection must last for the backoff to start over.
const stableAfter = time.Minute

// ErrRefused means that the Host does not know the credential, or has revoked it.
var ErrRefused = errors.New("the credential was refused")

// A Carrier dials one Host.
type Carrier struct {
	// URL starts with ws:// or wss://.
	URL string
	// CredentialFile is read before each dial, so the token can be rotated.
	CredentialFile string
	// CAFile, if any, holds more roots to trust.
	CAFile string
	// Principal names the Host in the audit log. Empty goes by the token.
	Principal audit.Principal
}

// A caller holds the state of one Carrier.Serve.
type caller struct {
	Carrier
	host      *url.URL
	transport *http.Transport
	device    *daemon.Device
	log       *zap.Logger

	// closeDevice may be called any number of times.
	closeDevice func() error
	// calls counts the lost connections that still have calls running.
	calls sync.WaitGroup
	// undelivered tells of the answers that the last connection still owed when the daemon stopped.
	undelivered error
}

// Serve implements carrier.Carrier. It dials again whenever the connection is lost; Sessions meanwhile wait to be attached.
// It fails when waiting cannot help, as when the Host refuses the credential.
func (w Carrier) Serve(ctx context.Context, device *daemon.Device, log *zap.Logger) error {
	c := &caller{Carrier: w, device: device, log: log, closeDevice: sync.OnceValue(device.Close)}
	defer c.calls.Wait()
	err := c.prepare()
	if err == nil {
		device.MarkServing()
		err = c.stayConnected(ctx)
	}
	return errors.Join(err, c.undelivered, c.closeDevice())
}

func (c *caller) prepare() (err error) {
	if c.host, err = outbound.ParseURL(c.URL, "ws", "wss"); err != nil {
		return fmt.Errorf("the Host's address %w", err)
	}
	c.log = c.log.With(zap.Stringer("host", c.host))
	if c.host.Scheme == "ws" && !outbound.IsLoopback(c.host) {
		c.log.Warn("the credential and all calls cross the network without TLS: prefer wss")
	}
	listen.WarnIfExposed(c.log, c.device.SessionOptions(), c.CredentialFile)
	c.transport, err = outbound.NewTransport(c.CAFile)
	return err
}

func (c *caller) stayConnected(ctx context.Context) error {
	defer c.transport.CloseIdleConnections()
	var backoff outbound.Backoff
	for ctx.Err() == nil {
		began := time.Now()
		worked, transient, err := c.attempt(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case !transient:
			return fmt.Errorf("cannot serve %s: %w", c.host, err)
		case worked, time.Since(began) >= stableAfter:
			backoff = outbound.Backoff{}
		}
		delay := backoff.Next()
		c.log.Warn("not connected, will dial again", zap.Error(err), zap.Stringer("delay", delay.Round(time.Millisecond)))
		outbound.Sleep(ctx, delay)
	}
	return nil
}

// attempt dials once, and serves for as long as that connection lasts.
func (c *caller) attempt(ctx context.Context) (worked, transient bool, err error) {
	token, err := credential.Read(c.CredentialFile)
	if err != nil {
		return false, false, err
	}
	dialing, cancel := context.WithTimeout(ctx, outbound.Patience)
	defer cancel()
	conn, err := wsconn.Dial(dialing, c.transport, c.URL, token, c.device.MessageLimits())
	if err != nil {
		transient, err = outbound.Assess(c.host, err)
		if errors.Is(err, wsconn.StatusError(http.StatusUnauthorized)) || errors.Is(err, wsconn.StatusError(http.StatusForbidden)) {
			err = fmt.Errorf("%w: %w", ErrRefused, err)
		}
		return false, transient, err
	}
	c.log.Info("connected")
	worked, err = c.serve(ctx, conn, cmp.Or(c.Principal, audit.Bearer("reverse_websocket", sha256.Sum256([]byte(token)))))
	return worked, isTransient(err), err
}
