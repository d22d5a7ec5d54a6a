package daemon

import (
	"cmp"
	"context"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

func (call *Call) openSession(ctx context.Context, params *eipv1.SessionOpenParams) (*eipv1.SessionOpenResult, error) {
	d := call.connection.device
	if err := d.checkIdentity(params.GetExpectedDeviceId(), params.GetExpectedGeneration()); err != nil {
		return nil, err
	}
	if want := call.dialect.ProtocolVersion(); !call.dialect.HasOwnerEpochs() && params.GetProtocolVersion() != want {
		return nil, wire.Errorf(eipv1.ErrorType_PROTOCOL_INCOMPATIBLE, "protocol_version must be %s, as agreed in initialize", want)
	}
	agreed, err := call.agree(params.GetConfiguration())
	if err != nil {
		return nil, err
	}
	if err := agreed.features().require(params.GetRequiredMethods(), call.dialect); err != nil {
		return nil, err
	}
	if err := d.checkName(agreed.name); err != nil {
		return nil, err
	}
	t, err := call.open(ctx, agreed, session.Spec{
		WorkingDirectory: cmp.Or(params.GetConfiguration().GetWorkingDirectory(), d.options.DefaultWorkingDirectory),
		Policy:           currentPolicy(params.GetConfiguration().GetEgress()),
		TakesCompanions:  agreed.name != "" && d.options.Sessions.Execution.AnyUser,
	})
	if err != nil {
		return nil, err
	}
	return &eipv1.SessionOpenResult{Session: d.describeSession(t, call.dialect)}, nil
}

// open adds to spec what was agreed and what the audit log needs, and puts the Session in the table.
func (call *Call) open(ctx context.Context, agreed terms, spec session.Spec) (*tenancy, error) {
	d := call.connection.device
	spec.Commands, spec.Boundary, spec.Ask = agreed.commands, agreed.boundary, d.askForHost
	var trail *trail
	if call.entry != nil {
		trail = d.newTrail(agreed, call.principal)
		call.entry.trail, spec.Decided, spec.Ended = trail, d.recordEgress(trail), d.recordEnd(trail)
	}
	wire.PrepareSession() // while the worker starts
	s, err := d.supervisor.Open(ctx, spec)
	if err != nil {
		return nil, err
	}
	return d.add(s, agreed, trail, call.connection)
}

// checkName refuses a name that is taken before a worker is started, and before max_sessions could be reported instead.
// add checks again, in case of a race.
func (d *Device) checkName(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.named(name) != nil {
		return errNameTaken(name)
	}
	return nil
}

func errNameTaken(name string) error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, "a Session named %q is open: find it with session.find", name)
}

func (call *Call) findSession(params *eipv1.SessionFindParams) (*eipv1.SessionFindResult, error) {
	d := call.connection.device
	t, err := d.lookUp(params.GetName(), params.GetSessionId())
	if err != nil {
		return nil, err
	}
	return &eipv1.SessionFindResult{
		Session:           d.describeSession(t, call.dialect),
		WithoutOwnerEpoch: params.GetSessionId() != "" && !wire.Dialect{Version: t.version}.HasOwnerEpochs(),
	}, nil
}

func (d *Device) lookUp(name, id string) (*tenancy, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch t := d.named(name); {
	case (name == "") == (id == ""):
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "session.find takes either a name or a session_id")
	case id != "":
		return d.find(id)
	case t == nil:
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "no Session is named %q", name)
	default:
		return t, nil
	}
}

// agree decides a Session's terms. What the Host asks for is enforced or refused, never ignored.
func (call *Call) agree(asked *eipv1.SessionConfiguration) (terms, error) {
	d, agreed := call.connection.device, call.defaultTerms()
	agreed.name, agreed.onBehalf = asked.GetName(), asked.GetOnBehalf()
	if lifecycle := asked.GetLifecycle(); lifecycle != nil {
		agreed.idleMs, agreed.maxLifetimeMs = lifecycle.GetIdleTimeoutMs(), lifecycle.GetMaxLifetimeMs()
	}
	if asked != nil && asked.Commands != nil {
		if asked.GetCommands() && !agreed.commands {
			return terms{}, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "this daemon runs no commands: start it with A13N_ENVD_FULL_CONTROL=true")
		}
		agreed.commands = asked.GetCommands()
	}
	if asked.GetIsolation().GetVm() != nil {
		return terms{}, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "this daemon has no microVM Sessions")
	}
	var err error
	if agreed.boundary, err = d.supervisor.Narrow(agreed.boundary, asked.GetSandbox()); err != nil {
		return terms{}, err
	}
	// A restricted Session gets no history, through which it could read and write beyond its grants.
	agreed.history = d.options.Sessions.History.Directory != "" && !agreed.boundary.Restricted()
	agreed.boundary.Network, err = d.agreeNetwork(asked, call.dialect, agreed.boundary.Restricted())
	return agreed, err
}

func (call *Call) defaultTerms() terms {
	d, dialect, idle := call.connection.device, call.dialect, 30*time.Minute
	if dialect.HasOwnerEpochs() {
		idle = time.Hour
	}
	return terms{
		boundary:      d.boundaryOf(call.principal, d.networkMode(dialect)),
		opener:        call.principal,
		version:       dialect.Version,
		commands:      d.options.Sessions.Commands.Enabled(),
		idleMs:        uint64(cmp.Or(d.options.IdleTimeout, idle).Milliseconds()),
		maxLifetimeMs: uint64(d.options.MaxLifetime.Milliseconds()),
	}
}
