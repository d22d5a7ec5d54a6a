package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"a13n-sandbox/daemon/audit"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

// A Connection is one Host on one carrier. It holds the Sessions that it opened or attached.
type Connection struct {
	device    *Device
	ctx       context.Context
	cancel    context.CancelFunc
	sharing   sharing
	principal audit.Principal
	// forApprovers says that its callers are approvers, not Hosts.
	forApprovers bool
	// dialect is that of the latest initialize, and nil while one is awaited.
	dialect atomic.Pointer[wire.Dialect]
	// shape01 is what "0.1" last meant, on a shared Connection.
	shape01 atomic.Int32
}

// Connect returns a Connection that awaits initialize. The caller closes it.
func (d *Device) Connect(principal audit.Principal) *Connection {
	ctx, cancel := context.WithCancel(d.ctx)
	d.connections.Add(1)
	context.AfterFunc(ctx, func() { d.connections.Add(-1) })
	return &Connection{device: d, ctx: ctx, cancel: cancel, sharing: exclusive, principal: principal}
}

// Initialized reports whether the handshake has succeeded.
func (c *Connection) Initialized() bool { return c.dialect.Load() != nil }

// Close detaches the Connection's Sessions, which then wait for a Host to attach.
// Their commands and operations with side effects go on; other calls are cancelled.
func (c *Connection) Close() {
	c.cancel()
	d := c.device
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.sessions {
		if t.owner != c {
			continue
		}
		t.handOver(nil)
		if !c.dialect.Load().HasOwnerEpochs() {
			t.graceUntil = time.Now().Add(d.options.DisconnectGrace)
			d.checkExpiry(t)
		}
	}
}

// Transfers returns the transfers of a ready Session that c holds. Its error is a *transfer.Reset.
func (c *Connection) Transfers(sessionID string) (*transfer.Table, error) {
	c.device.mu.Lock()
	defer c.device.mu.Unlock()
	if t := c.device.sessions[sessionID]; t != nil && t.owner == c && t.ready {
		return t.Transfers(), nil
	}
	return nil, transfer.Resetf(wire.ResetProtocol, "its Session is unknown, not ready, or on another connection")
}

// initialize agrees on the dialect of this answer, and of all that follows.
func (call *Call) initialize(params *eipv1.InitializeParams) (*eipv1.InitializeResult, error) {
	c, d := call.connection, call.connection.device
	dialect, err := wire.Negotiate(params, d.options.Shape01)
	if err != nil {
		return nil, err
	}
	if expected := params.GetExpectedDeviceId(); expected != "" {
		if err := d.checkIdentity(expected, d.generation); err != nil {
			return nil, err
		}
	}
	switch {
	case c.sharing == sharedTyped:
		dialect = wire.Newest
	case c.sharing == sharedJSON:
		c.remember(dialect)
	case !c.dialect.CompareAndSwap(nil, &dialect):
		return nil, wire.Errorf(eipv1.ErrorType_ALREADY_INITIALIZED, "this connection has been initialized")
	}
	call.dialect = dialect
	return &eipv1.InitializeResult{
		ProtocolVersion: dialect.ProtocolVersion(),
		Server:          &eipv1.Software{Name: "a13n-envd", Version: d.options.Version},
		Device:          call.describeDevice(),
	}, nil
}
