package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// cancelRetry is the pause before a cancel that overtook its target is sent again.
const cancelRetry = 10 * time.Millisecond

// An operation is the params of a method that the ledger knows by ID.
type operation interface {
	proto.Message
	GetContext() *eipv1.CallContext
}

func (s *Session) call(ctx context.Context, params, result proto.Message) error {
	if op, ok := params.(operation); ok {
		return s.operate(ctx, op, result)
	}
	return s.device.transport.call(ctx, s.route, params, result)
}

func (s *Session) operate(ctx context.Context, op operation, result proto.Message) error {
	call := &eipv1.CallContext{OperationId: op.GetContext().GetOperationId(), TimeoutMs: op.GetContext().GetTimeoutMs()}
	if call.OperationId == "" {
		call.OperationId = rand.Text()
	}
	deadline, hasDeadline := ctx.Deadline()
	daemonKnowsDeadline := hasDeadline && call.TimeoutMs == 0
	if daemonKnowsDeadline {
		call.TimeoutMs = uint64(max(time.Until(deadline).Milliseconds(), 0)) + 1
	}
	params := withContext(op, call)
	if ctx.Done() == nil {
		return s.device.transport.call(ctx, s.route, params, result)
	}

	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(grace, stopWaiting)
		// A cancel would race the daemon's own timer, and turn "timed out" into "cancelled".
		if !daemonKnowsDeadline || errors.Is(ctx.Err(), context.Canceled) {
			s.cancel(waiting, call.GetOperationId())
		}
	})()
	err := s.device.transport.call(waiting, s.route, params, result)

	switch kind := wire.TypeOf(err); {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("%w, and the daemon did not say what became of the operation", ctx.Err())
	case kind == eipv1.ErrorType_CANCELLED && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	case kind == eipv1.ErrorType_TIMEOUT && daemonKnowsDeadline && !time.Now().Before(deadline):
		return fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	default:
		return err
	}
}

// cancel asks for an operation to stop, until the daemon knows of it or ctx ends.
func (s *Session) cancel(ctx context.Context, operationID string) {
	for ctx.Err() == nil {
		params := &eipv1.OperationCancelParams{Context: &eipv1.CallContext{OperationId: rand.Text()}, TargetOperationId: operationID}
		result := new(eipv1.OperationCancelResult)
		err := s.device.transport.call(ctx, s.route, params, result)
		if result.GetStatus() != eipv1.CancelStatus_NOT_FOUND && wire.TypeOf(err) != eipv1.ErrorType_BUSY {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(cancelRetry):
		}
	}
}

// withContext returns a copy of op that has the given call context.
func withContext(op operation, call *eipv1.CallContext) proto.Message {
	params := proto.Clone(op).ProtoReflect()
	params.Set(params.Descriptor().Fields().ByName("context"), protoreflect.ValueOfMessage(call.ProtoReflect()))
	return params.Interface()
}
