package daemon

import (
	"cmp"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// An entry is a call's audit Record while it is being filled in.
type entry struct {
	audit.Record
	// trail is nil until the call's Session is known.
	trail    *trail
	reserved bool
}

// newEntry starts with the action "unknown", not the request's method: a Host
// could invent a method name that looks like one of the daemon's own actions.
func newEntry(principal audit.Principal, request Request) *entry {
	return &entry{Record: audit.Record{Principal: principal, Session: request.Session, Action: "unknown", Target: request.Method, Result: audit.Undecided}}
}

// A trail is what the audit log needs to know of a Session, or of the Device's default for one.
type trail struct {
	view      audit.View
	onBehalf  *eipv1.OnBehalf
	processes audit.Processes
	// ending is held while process.end lines are written, so that no Host sees a command's end before its line exists.
	ending sync.Mutex
	// starts has a channel for each process.start in flight, which is closed once its line is written.
	starts sync.Map
	// holder is the principal that last opened or attached the Session. Its traffic is attributed to that one.
	holder atomic.Pointer[audit.Principal]
}

func (d *Device) newTrail(agreed terms, holder audit.Principal) *trail {
	sessions := &d.options.Sessions
	t := &trail{
		view:     audit.View{Boundary: d.supervisor.Describe(agreed.boundary), Confinement: sessions.Confinement, Private: sessions.Private},
		onBehalf: agreed.onBehalf,
	}
	t.holder.Store(&holder)
	return t
}

// attribute completes the Record of something that happened in the Session outside any call.
func (t *trail) attribute(r audit.Record, sessionID string) audit.Record {
	r.Principal, r.Session, r.Profile = *t.holder.Load(), sessionID, t.view.Profile()
	r.User, r.Task = t.onBehalf.GetUser(), t.onBehalf.GetTask()
	return r
}

// recordEgress returns the function for session.Spec.Decided.
func (d *Device) recordEgress(t *trail) func(string, *eipv1.EgressDecision) error {
	log := d.options.Audit
	return func(sessionID string, decision *eipv1.EgressDecision) error {
		r := t.attribute(audit.Egress(decision), sessionID)
		if err := log.Reserve(); err != nil {
			if decision.GetAllowed() {
				r.Outcome = audit.Refused(unwritable)
			}
			log.Write(r)
			return err
		}
		log.Commit(r)
		return nil
	}
}

const unwritable = "audit log unwritable"

// reserveRecord refuses a call that could not be recorded.
func (call *Call) reserveRecord() error {
	options, e := &call.connection.device.options, call.entry
	if e == nil {
		return nil
	}
	e.Result = audit.Allowed
	err := options.Audit.Reserve()
	e.reserved = err == nil
	// Existing Sessions can still be kept alive, drained and closed.
	if _, opens := call.params.(*eipv1.SessionOpenParams); e.reserved || call.method.GetAccess() == eipv1.Access_ESSENTIAL && !opens {
		return nil
	}
	e.Outcome = audit.Refused(unwritable)
	return wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "%s was not run, because the audit log cannot be written: %v", permission.NameOf(call.method), err)
}

// record writes the call's line, before its Host can see the answer.
func (call *Call) record(result proto.Message, err error) {
	d, e := call.connection.device, call.entry
	if err != nil {
		result = nil
	}
	if e.trail == nil {
		e.trail = d.newTrail(call.defaultTerms(), e.Principal)
	}
	if call.method != nil {
		e.Action, e.Target = permission.NameOf(call.method), cmp.Or(call.route, audit.Target(call.params, result))
	}
	if described, ok := result.(interface {
		GetSession() *eipv1.SessionDescriptor
	}); ok {
		e.Session = described.GetSession().GetSessionId()
	}
	e.Profile, e.User, e.Task = e.trail.view.Profile(), e.trail.onBehalf.GetUser(), e.trail.onBehalf.GetTask()
	switch {
	case e.Outcome != "":
	case call.err != nil:
		e.Outcome = audit.Rejected(err)
	case call.operation != nil && call.operation.Replays():
		e.Outcome = audit.Replayed(e.trail.view.Outcome(call.params, result, err))
	default:
		e.Outcome = e.trail.view.Outcome(call.params, result, err)
	}
	if e.reserved {
		d.options.Audit.Commit(e.Record)
	} else {
		d.options.Audit.Write(e.Record)
	}
	d.recordEnds(e.trail, e.Session, call.params, result, err)
}

// holdEnds makes recordEnd wait until release is called, so that a process.start's line comes before that of its end.
func (t *trail) holdEnds() (release func()) {
	recorded := make(chan struct{})
	t.starts.Store(recorded, nil)
	return func() {
		t.starts.Delete(recorded)
		close(recorded)
	}
}

// recordEnds writes a line for each background command whose end this answer is the first to show.
func (d *Device) recordEnds(t *trail, sessionID string, params, result proto.Message, err error) {
	t.ending.Lock()
	defer t.ending.Unlock()
	for _, end := range t.processes.Ended(params, result, err) {
		d.options.Audit.Write(t.attribute(end, sessionID))
	}
}

// recordEnd returns the function for session.Spec.Ended. It records the end of a background command even if no Host asks about it.
func (d *Device) recordEnd(t *trail) func(*eipv1.Command, *eipv1.ProcessInfo) {
	return func(command *eipv1.Command, process *eipv1.ProcessInfo) {
		for recorded := range t.starts.Range {
			<-recorded.(chan struct{})
		}
		start := &eipv1.ProcessStartParams{Request: &eipv1.CommandRequest{Command: command}}
		d.recordEnds(t, process.GetSessionId(), start, &eipv1.ProcessStartResult{Process: process}, nil)
	}
}
