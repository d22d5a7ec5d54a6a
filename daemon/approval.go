package daemon

import (
	"context"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// askForHost is a session.Spec's Ask.
func (d *Device) askForHost(ctx context.Context, sessionID string, host *eipv1.HostQuestion, patience time.Duration) (by string, _ error) {
	return d.questions.Ask(ctx, &eipv1.Question{SessionId: sessionID, Host: host}, patience)
}

func (call *Call) listQuestions(ctx context.Context, params *eipv1.ApprovalListParams) *eipv1.ApprovalListResult {
	ctx, cancel := context.WithTimeout(ctx, milliseconds(params.GetWaitMs()))
	defer cancel()
	questions, revision := call.connection.device.questions.List(ctx, params.GetSeenRevision())
	return &eipv1.ApprovalListResult{Questions: questions, Revision: revision}
}

func (call *Call) answerQuestion(params *eipv1.ApprovalAnswerParams) error {
	return call.connection.device.questions.Answer(params.GetId(), params.GetApproved(), string(call.principal), func(*eipv1.Question) error { return nil })
}
