package daemon

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// serveDevice does the work of the methods that need no Session.
func (call *Call) serveDevice(ctx context.Context) (proto.Message, error) {
	if err := call.awaitApproval(ctx); err != nil {
		return nil, err
	}
	d := call.connection.device
	switch params := call.params.(type) {
	case *eipv1.DeviceDescribeParams:
		return &eipv1.DeviceDescribeResult{Device: call.describeDevice()}, nil
	case *eipv1.DirectoryListParams:
		if err := d.checkIdentity(params.GetExpectedDeviceId(), params.GetExpectedGeneration()); err != nil {
			return nil, err
		}
		return d.supervisor.ListDirectories(ctx, d.boundaryOf(call.principal, eipv1.EgressMode_INHERIT), params)
	case *eipv1.DeviceMetricsParams:
		return d.measure(ctx, params)
	case *eipv1.SessionOpenParams:
		return call.openSession(ctx, params)
	case *eipv1.SessionFindParams:
		return call.findSession(params)
	case *eipv1.SessionAsUserParams:
		return call.asUser(ctx, params)
	case *eipv1.ApprovalListParams:
		return call.listQuestions(ctx, params), nil
	case *eipv1.ApprovalAnswerParams:
		return new(eipv1.ApprovalAnswerResult), call.answerQuestion(params)
	default:
		return nil, wire.Errorf(eipv1.ErrorType_INTERNAL_ERROR, "%s has no handler", call.method.GetName())
	}
}

// serveSession does the work of the methods about a Session's tenancy, and leaves the rest to the Session.
func (call *Call) serveSession(ctx context.Context, method *wire.Method, params proto.Message) (proto.Message, error) {
	// Wait inside the operation, so that a cancel ends the wait and a retry does not ask the approver again.
	if err := call.awaitApproval(ctx); err != nil {
		return nil, err
	}
	d, t := call.connection.device, call.tenancy
	switch params := params.(type) {
	case *eipv1.SessionKeepaliveParams:
		return &eipv1.SessionKeepaliveResult{Alive: true}, nil
	case *eipv1.EnvironmentReadinessParams:
		d.mu.Lock()
		defer d.mu.Unlock()
		t.ready = true
		return &eipv1.EnvironmentReadinessResult{Ready: !d.closing, DeviceId: d.id, Generation: d.generation, SessionId: t.ID()}, nil
	case *eipv1.EnvironmentDescribeParams:
		return &eipv1.EnvironmentDescribeResult{Session: d.describeSession(t, call.dialect)}, nil
	case *eipv1.SessionAttachParams:
		if err := call.attach(); err != nil {
			return nil, err
		}
		return &eipv1.SessionAttachResult{Session: d.describeSession(t, call.dialect)}, nil
	case *eipv1.SessionDetachParams:
		return &eipv1.SessionDetachResult{Detached: true}, call.detach()
	case *eipv1.SessionCloseParams:
		d.mu.Lock()
		d.end(t, "its Host closed it")
		d.mu.Unlock()
		return &eipv1.SessionCloseResult{Closed: true}, t.Close()
	case *eipv1.EgressUpdateParams:
		return call.updateEgress(ctx, params)
	default:
		defer d.endIfLost(t)
		return t.Serve(ctx, method, params)
	}
}

// attach serves session.attach. It checks the claim again, since another attach may have been admitted at the same time.
func (call *Call) attach() error {
	c, epoch := call.connection, call.envelope.OwnerEpoch
	c.device.mu.Lock()
	defer c.device.mu.Unlock()
	t, err := c.device.find(call.envelope.Session)
	if err == nil {
		err = t.checkClaim(c, epoch)
	}
	if err == nil {
		err = c.ctx.Err() // a closed connection would never detach the Session
	}
	if err != nil {
		return err
	}
	if t.owner != c || epoch != 0 {
		t.handOver(c)
	}
	t.epoch = max(t.epoch, epoch)
	if t.trail != nil {
		t.trail.holder.Store(new(call.entry.Principal))
	}
	return nil
}

func (call *Call) detach() error {
	c, t := call.connection, call.tenancy
	c.device.mu.Lock()
	defer c.device.mu.Unlock()
	if err := t.checkHolder(c, call.envelope.OwnerEpoch); err != nil {
		return err
	}
	t.handOver(nil)
	t.lastUse = time.Now()
	return nil
}
