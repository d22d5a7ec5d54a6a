package session

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/ledger"
	"a13n-sandbox/session/internal/quota"
)

// A Request is a call on a Session, with valid params.
type Request struct {
	Method *wire.Method
	Params proto.Message
	// Digest tells a retry from another request under the same operation ID.
	Digest string
}

// A Handler does a call's work.
type Handler func(ctx context.Context, method *wire.Method, params proto.Message) (proto.Message, error)

// An Operation is an admitted Request. Run and then Release must each be called once.
type Operation struct {
	Request
	session *Session
	slot    *quota.Pool
	bytes   uint64          // taken from the Device's requestBytes
	ctx     context.Context // made on admission, so that it can be cancelled before Run
	cancel  context.CancelFunc

	// record and replay are both nil for a method outside the ledger.
	record *ledger.Record
	replay *ledger.Replay
}

type withContext interface{ GetContext() *eipv1.CallContext }

// Admit takes a request slot and enters the request in the ledger, without blocking.
// Admitting in arrival order lets a cancel find any request sent before it.
//
// When caller ends, an operation without side effects is cancelled. One with side effects runs on, so that a retry finds its answer.
func (s *Session) Admit(caller context.Context, request Request) (*Operation, error) {
	o := &Operation{Request: request, session: s, slot: s.lanes[request.Method.GetLane()], ctx: caller}
	if !o.slot.Take(1) {
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "too many calls are in flight (max_concurrent_operations): wait for one to end")
	}
	if size := uint64(proto.Size(request.Params)); size > smallRequestBytes {
		if !s.supervisor.requestBytes.Take(size) {
			o.freeSlot()
			return nil, wire.Errorf(eipv1.ErrorType_BUSY, "the requests in flight hold %d times max_request_bytes: wait for one to end", largeRequests)
		}
		o.bytes = size
	}
	if params, ok := request.Params.(withContext); ok {
		if err := o.enterLedger(params.GetContext()); err != nil {
			o.freeSlot()
			return nil, err
		}
	}
	return o, nil
}

func (o *Operation) enterLedger(call *eipv1.CallContext) (err error) {
	s := o.session
	timeout := s.supervisor.options.Limits.OperationDuration
	if ms := call.GetTimeoutMs(); ms != 0 && ms < uint64(timeout.Milliseconds()) {
		timeout = time.Duration(ms) * time.Millisecond
	}
	if o.leavesEvidence() {
		o.ctx = context.WithoutCancel(o.ctx)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session is closed")
	}
	o.ctx, o.cancel = context.WithTimeout(o.ctx, timeout)
	o.record, o.replay, err = s.ledger.Begin(ledger.Entry{ID: call.GetOperationId(), Method: o.Method, Digest: o.Digest, Cancel: o.cancel})
	if o.record == nil {
		o.cancel()
	} else {
		s.running.Add(1)
	}
	return err
}

func (o *Operation) leavesEvidence() bool { return o.Method.GetLedger() == eipv1.LedgerClass_EVIDENCE }

// Replays reports whether Run will return the answer that an earlier try got.
func (o *Operation) Replays() bool { return o.replay != nil }

// Run does the work with handle, or returns the answer that an earlier try got.
func (o *Operation) Run(handle Handler) (proto.Message, error) {
	switch {
	case o.replay != nil:
		return o.replay.Result, o.replay.Err
	case o.record == nil:
		return handle(o.ctx, o.Method, o.Params)
	}
	defer o.session.running.Done()
	defer o.cancel()
	if !o.leavesEvidence() {
		return handle(o.ctx, o.Method, o.Params)
	}
	if failure := wire.AsError(o.ctx.Err()); failure != nil {
		failure.Data.Receipt = &eipv1.Receipt{Stage: eipv1.ReceiptStage_ACCEPTED}
		return o.conclude(nil, failure)
	}
	return o.conclude(handle(o.ctx, o.Method, o.Params))
}

// Release frees the request slot, and the ID of an operation whose answer the ledger does not keep.
// Call it just before sending the answer, so that the Host can reuse both at once.
func (o *Operation) Release() {
	if o.record != nil && !o.leavesEvidence() {
		o.record.Drop()
	}
	o.freeSlot()
}

func (o *Operation) freeSlot() {
	o.session.supervisor.requestBytes.Give(o.bytes)
	o.slot.Give(1)
}

// conclude gives an answer its receipt, and stores it for retries.
// A handler can override the default stage or outcome by putting a partial receipt in its answer.
func (o *Operation) conclude(result proto.Message, err error) (proto.Message, error) {
	if err != nil {
		return nil, o.concludeFailure(wire.AsError(err))
	}
	m := result.ProtoReflect()
	field := m.Descriptor().Fields().ByName("receipt")
	told, _ := m.Get(field).Message().Interface().(*eipv1.Receipt)
	receipt := o.receipt(cmp.Or(told.GetStage(), eipv1.ReceiptStage_COMPLETED), cmp.Or(told.GetOutcome(), eipv1.Outcome_SUCCEEDED))
	m.Set(field, protoreflect.ValueOfMessage(receipt.ProtoReflect()))
	o.record.Finish(result, receipt, true)
	return result, nil
}

func (o *Operation) concludeFailure(failure *eipv1.Error) error {
	data := failure.GetData()
	stage, outcome, dispatch := eipv1.ReceiptStage_COMPLETED, eipv1.Outcome_FAILED, eipv1.DispatchStage_COMPLETED
	switch data.GetErrorType() {
	case eipv1.ErrorType_UNKNOWN_OUTCOME:
		stage, outcome, dispatch = eipv1.ReceiptStage_UNKNOWN, eipv1.Outcome_UNKNOWN, eipv1.DispatchStage_UNKNOWN
	case eipv1.ErrorType_CANCELLED:
		outcome = eipv1.Outcome_CANCELLED
	case eipv1.ErrorType_TIMEOUT:
		outcome = eipv1.Outcome_TIMED_OUT
	}
	if data.GetReceipt().GetStage() == eipv1.ReceiptStage_ACCEPTED {
		stage, dispatch = eipv1.ReceiptStage_ACCEPTED, eipv1.DispatchStage_PRE_DISPATCH
	}
	receipt := o.receipt(stage, outcome)
	data.DispatchStage, data.Receipt = dispatch, receipt
	data.OperationId, data.DeviceId, data.SessionId, data.Generation = receipt.GetOperationId(), receipt.GetDeviceId(), receipt.GetSessionId(), receipt.GetGeneration()
	o.record.Finish(failure, receipt, data.GetOutput() != nil || data.GetProcess() != nil)
	return failure
}

func (o *Operation) receipt(stage eipv1.ReceiptStage_Enum, outcome eipv1.Outcome_Enum) *eipv1.Receipt {
	return &eipv1.Receipt{
		OperationId:   o.record.ID,
		Method:        o.Method.GetName(),
		DeviceId:      o.session.supervisor.workers.deviceID,
		SessionId:     o.session.id,
		Generation:    o.session.supervisor.workers.generation,
		RequestDigest: o.Digest,
		Stage:         stage,
		Outcome:       outcome,
		ObservedAt:    timestamppb.Now(),
	}
}
