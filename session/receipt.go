package session

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// conclude gives an answer its receipt, and stores it for retries. A handler that
// knows better than the usual stage or outcome leaves those in a receipt of its own.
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
		DeviceId:      o.session.supervisor.deviceID,
		SessionId:     o.session.id,
		Generation:    o.session.supervisor.generation,
		RequestDigest: o.Digest,
		Stage:         stage,
		Outcome:       outcome,
		ObservedAt:    timestamppb.Now(),
	}
}
