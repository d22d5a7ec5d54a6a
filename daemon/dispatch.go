package daemon

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon/audit"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

// A Request is a call as a carrier hands it over.
type Request struct {
	wire.Envelope
	Method string
	// Extensions opts this one request in, on a Connection that Hosts share.
	Extensions bool
	// Principal, if set, names the caller more exactly than its Connection does.
	Principal audit.Principal
	// Caller, if set, cancels the call when it ends, unless the call has side effects.
	Caller context.Context
	// Params decodes and validates the params. It is called last, if at all,
	// because EIP reports every other fault first.
	Params func(wire.Dialect, *wire.Method) (proto.Message, error)
}

// A Call is a Request after admission. Run and then Release must each be called once.
type Call struct {
	connection *Connection
	principal  audit.Principal
	envelope   wire.Envelope
	dialect    wire.Dialect
	method     *wire.Method
	params     proto.Message
	// route replaces the params as the audit log's target, for a request that has none.
	route string
	// caller is the Request's.
	caller context.Context
	// askedBy is the rule under which the call waits for an approver, if any.
	askedBy string

	// At most one of these is set. With none, the call is answered already.
	operation *session.Operation
	onDevice  bool

	tenancy *tenancy // set with operation
	entry   *entry   // nil without an audit log
	result  proto.Message
	err     error
}

// Admit checks a request and takes what it needs to run, without blocking. A
// carrier calls it in the order of arrival, and Run on any goroutine.
func (c *Connection) Admit(request Request) *Call {
	call := c.newCall(request)
	if c.sharing == sharedJSON {
		call.dialect = c.dialectOf(request)
	}
	call.err = call.admit(request)
	return call
}

func (c *Connection) newCall(request Request) *Call {
	call := &Call{connection: c, principal: cmp.Or(request.Principal, c.principal), caller: request.Caller, envelope: request.Envelope, dialect: wire.Newest}
	if dialect := c.dialect.Load(); dialect != nil {
		call.dialect = *dialect
	}
	if c.device.options.Audit != nil {
		call.entry = newEntry(call.principal, request)
	}
	return call
}

// Dialect returns the dialect in which to answer.
func (call *Call) Dialect() wire.Dialect { return call.dialect }

// Run does the call's work and returns its answer.
func (call *Call) Run() (proto.Message, error) {
	if _, starts := call.params.(*eipv1.ProcessStartParams); starts && call.entry != nil && call.operation != nil {
		defer call.entry.trail.holdEnds()()
	}
	result, err := call.run()
	if call.entry != nil {
		call.record(result, err)
	}
	return result, err
}

func (call *Call) run() (proto.Message, error) {
	switch {
	case call.operation != nil:
		return call.operation.Run(call.serveSession)
	case call.onDevice:
		defer call.connection.device.finishCall()
		return call.serveDevice(call.connection.ctx)
	default:
		return call.result, call.err
	}
}

// Release frees the call's slot. It comes just before the answer is sent: any
// later, and a Host that has its answer could still be told busy.
func (call *Call) Release() {
	switch {
	case call.operation != nil:
		call.operation.Release()
	case call.onDevice:
		call.connection.device.freeCallSlot()
	}
}

// admit makes EIP's checks, in EIP's order.
func (call *Call) admit(request Request) (err error) {
	call.method, err = wire.LookupMethod(call.dialect, request.Method)
	isHandshake := err == nil && call.method == wire.MethodOf((*eipv1.InitializeParams)(nil))
	switch {
	case !isHandshake && !call.connection.Initialized():
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the first call must be initialize")
	case err != nil:
		return err
	}
	if err := call.checkSelectors(); err != nil {
		return err
	}
	if err := call.checkAccess(); err != nil {
		return err
	}
	if call.params, err = request.Params(call.dialect, call.method); err != nil {
		return err
	}
	// Authorize after decoding the params, so that the audit log has the target, and before the ledger, which would store a refusal for retries.
	if err := call.authorize(); err != nil {
		return err
	}

	switch params, _ := call.params.(*eipv1.InitializeParams); {
	case isHandshake:
		// initialize runs on the read loop, since it decides how the next request is decoded.
		call.result, err = call.initialize(params)
	case call.tenancy != nil:
		call.operation, err = call.tenancy.Admit(cmp.Or(request.Caller, call.connection.ctx), call.sessionRequest())
	default:
		err = call.connection.device.takeCallSlot()
		call.onDevice = err == nil
	}
	return err
}

func (call *Call) checkSelectors() error {
	onSession := call.method.GetScope() == eipv1.Scope_SESSION
	switch name := call.method.GetName(); {
	case onSession && call.envelope.Session == "":
		return wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "%s needs eip_session", name)
	case !onSession && call.envelope.Session != "":
		return wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "%s takes no eip_session", name)
	case onSession && call.dialect.HasOwnerEpochs() && call.envelope.OwnerEpoch == 0 && call.connection.sharing != sharedTyped:
		return wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "%s needs eip_owner_epoch", name)
	case (!onSession || !call.dialect.HasOwnerEpochs()) && call.envelope.OwnerEpoch != 0:
		return wire.Errorf(eipv1.ErrorType_INVALID_REQUEST, "%s takes no eip_owner_epoch in EIP %s", name, call.dialect.ProtocolVersion())
	default:
		return nil
	}
}

// checkAccess finds the call's Session, if it has one, and checks that the method is open to it.
func (call *Call) checkAccess() (err error) {
	d := call.connection.device
	if call.method.GetScope() == eipv1.Scope_DEVICE {
		return d.features(call.dialect).check(call.method)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	t, err := d.find(call.envelope.Session)
	if err != nil {
		return err
	}
	if call.entry != nil {
		call.entry.trail = t.trail
	}
	checkOwner := t.checkHolder
	if call.method == wire.MethodOf((*eipv1.SessionAttachParams)(nil)) {
		checkOwner = t.checkClaim
	}
	if err := checkOwner(call.connection, call.envelope.OwnerEpoch); err != nil {
		return err
	}
	if t.lastUse = time.Now(); t.primary != nil {
		t.primary.lastUse = t.lastUse
	}
	if err := t.features().check(call.method); err != nil {
		return err
	}
	if !t.ready && !call.method.GetBeforeReady() {
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is not ready: call environment.readiness first")
	}
	call.tenancy = t
	return nil
}

func (call *Call) sessionRequest() session.Request {
	request := session.Request{Method: call.method, Params: call.params}
	if call.method.GetLedger() != eipv1.LedgerClass_UNSPECIFIED {
		request.Digest = wire.RequestDigest(call.dialect, call.method, call.params)
	}
	return request
}
