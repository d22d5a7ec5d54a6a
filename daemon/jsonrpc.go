package daemon

import (
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// AdmitJSON is Admit for the text of a JSON-RPC request, which it does not keep.
// extensions is as in Request.
func (c *Connection) AdmitJSON(text []byte, extensions bool) *Call {
	request, err := wire.ParseRequest(text)
	if err != nil {
		call := c.newCall(Request{Envelope: request.Envelope})
		call.err = err
		return call
	}
	return c.Admit(Request{
		Envelope:   request.Envelope,
		Method:     request.Method,
		Extensions: extensions,
		Params: func(d wire.Dialect, method *wire.Method) (proto.Message, error) {
			return wire.DecodeParams(request.Params, d, method)
		},
	})
}

// RunJSON is Run for a carrier that answers in JSON-RPC. The caller releases the text.
func (call *Call) RunJSON() *wire.Buffer {
	result, err := call.Run()
	text := wire.NewBuffer(0)
	text.Bytes = wire.AppendResponse(text.Bytes, call.dialect, call.envelope, result, err)
	// A Host drops its whole connection if a response exceeds the limit.
	if limit := call.connection.device.options.Sessions.Limits.ResponseBytes; uint64(len(text.Bytes)) > limit {
		failure := wire.Errorf(eipv1.ErrorType_INTERNAL_ERROR, "the answer has %d bytes, and max_response_bytes is %d", len(text.Bytes), limit)
		if receipt := receiptOf(result, err); receipt != nil {
			failure.Data.DispatchStage, failure.Data.RetryHint, failure.Data.Receipt = eipv1.DispatchStage_COMPLETED, eipv1.RetryHint_RECONCILE_FIRST, receipt
		}
		text.Bytes = wire.AppendResponse(text.Bytes[:0], call.dialect, call.envelope, nil, failure)
	}
	return text
}

// receiptOf returns the receipt in an answer, if it has one.
func receiptOf(result proto.Message, err error) *eipv1.Receipt {
	if withReceipt, ok := result.(interface{ GetReceipt() *eipv1.Receipt }); ok && err == nil {
		return withReceipt.GetReceipt()
	}
	return wire.AsError(err).GetData().GetReceipt()
}
