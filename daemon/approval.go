package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon/approval"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/permission"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Approvals say who answers for the calls that a rule asks about.
type Approvals struct {
	// Serve, if set, serves [Device.ShareWithApprovers] until stop is called.
	Serve func(*Device) (stop func(), _ error)
	// ByHosts lets every Host answer too.
	ByHosts bool
	// Patience is how long such a call waits.
	Patience time.Duration
}

// ShareWithApprovers is ShareTyped for a listener that takes only the approval methods. No permission rule binds it.
func (d *Device) ShareWithApprovers() *Connection {
	c := d.ShareTyped("")
	c.forApprovers = true
	return c
}

// checkApprover refuses a caller who may neither see nor answer question.
func (call *Call) checkApprover(question *eipv1.Question) error {
	d := call.connection.device
	if call.connection.forApprovers || d.options.Approvals.ByHosts {
		return nil
	}
	if question.GetCall() != nil {
		return wire.Errorf(eipv1.ErrorType_DENIED, "a Host cannot answer for a call: that takes the daemon's approval socket")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if call.isBarredFrom(d.sessions[question.GetSessionId()]) {
		return wire.Errorf(eipv1.ErrorType_DENIED, "a Host cannot answer for another principal's Session")
	}
	return nil
}

// askForHost implements session.Spec.Ask.
func (d *Device) askForHost(ctx context.Context, sessionID string, host *eipv1.HostQuestion, patience time.Duration) (by string, _ error) {
	return d.questions.Ask(ctx, &eipv1.Question{SessionId: sessionID, Host: host}, patience)
}

// awaitApproval returns at once unless a rule asks about the call. The params that are shown are those that will run.
func (call *Call) awaitApproval(ctx context.Context) error {
	if call.askedBy == "" {
		return nil
	}
	d, name := call.connection.device, permission.NameOf(call.method)
	question := &eipv1.CallQuestion{Method: name, Rule: call.askedBy, Principal: string(call.principal)}
	if t := call.tenancy; t != nil {
		question.User, question.Task = t.onBehalf.GetUser(), t.onBehalf.GetTask()
	}
	var (
		by  string
		err error
	)
	if question.Params, err = approval.Show(call.params); err == nil {
		by, err = d.questions.Ask(ctx, &eipv1.Question{SessionId: call.envelope.Session, Call: question}, d.options.Approvals.Patience)
	}
	if err == nil {
		if e := call.entry; e != nil {
			e.Result, e.Approver = audit.Approved, audit.Principal(by)
		}
		return nil
	}
	kind := eipv1.ErrorType_DENIED
	if errors.Is(err, approval.ErrTooMany) {
		kind = eipv1.ErrorType_BUSY
	} else if by == "" && ctx.Err() != nil {
		kind, err = wire.TypeOf(wire.AsError(ctx.Err())), errors.New("it ended while it waited")
	}
	if e := call.entry; e != nil {
		e.Result, e.Approver, e.Outcome = audit.Denied, audit.Principal(by), audit.Refused(call.askedBy+": "+err.Error())
	}
	failure := wire.Errorf(kind, "%s needs a yes under the daemon's permission rule %q, and was not run: %v", name, call.askedBy, err)
	if call.method.GetLedger() == eipv1.LedgerClass_EVIDENCE {
		failure.Data.Receipt = &eipv1.Receipt{Stage: eipv1.ReceiptStage_ACCEPTED}
	}
	return failure
}

// listQuestions serves approval.list. If not all questions fit in a response, it returns the oldest.
func (call *Call) listQuestions(ctx context.Context, params *eipv1.ApprovalListParams) *eipv1.ApprovalListResult {
	c := call.connection
	ctx, cancel := context.WithTimeout(ctx, milliseconds(params.GetWaitMs()))
	defer cancel()
	defer context.AfterFunc(cmp.Or(call.caller, ctx), cancel)()
	questions, revision := c.device.questions.List(ctx, params.GetSeenRevision())
	// A question holds its call's params as JSON, and encoding that again can double its size.
	room := int(c.device.options.Sessions.Limits.ResponseBytes / 4)
	return &eipv1.ApprovalListResult{Revision: revision, Questions: slices.DeleteFunc(questions, func(question *eipv1.Question) bool {
		if call.checkApprover(question) != nil {
			return true
		}
		room -= proto.Size(question)
		return room < 0
	})}
}

func (call *Call) answerQuestion(params *eipv1.ApprovalAnswerParams) error {
	return call.connection.device.questions.Answer(params.GetId(), params.GetApproved(), string(call.principal), call.checkApprover)
}
