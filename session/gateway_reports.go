package session

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/gatewaypb"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/quota"
	"a13n-sandbox/session/internal/reaper"
)

// maxGatewayQuestions leaves room for those that a gateway has withdrawn, beside those that it keeps waiting.
const maxGatewayQuestions = 16

// gateways holds what a Device's gateways share.
type gateways struct {
	service *egress.Service
	// account is their UID and GID, or zero if they keep the daemon's.
	account uint32
	// program is nil if they start from the daemon's own file.
	program *unreadableProgram
	reaper  *reaper.Reaper
	steps   *stepper
	log     *zap.Logger
}

// Witnesses hear of a controlled Session's traffic.
type Witnesses struct {
	// Decided, if set, hears of each egress decision first. If it fails, the traffic is refused.
	Decided func(sessionID string, decision *eipv1.EgressDecision) error
	// Ask waits for an approver's answer. It returns who gave one, and no error for a yes.
	Ask func(ctx context.Context, sessionID string, question *eipv1.HostQuestion, patience time.Duration) (by string, _ error)
}

// gatewayReports serves what a Session's gateway asks of the daemon, and checks all of it.
type gatewayReports struct {
	shared    *gateways
	sessionID string
	witnesses Witnesses
	questions *quota.Pool
	decisions decisions

	// mu keeps decisions in the order of their times.
	mu sync.Mutex
	// approvers have answered a question of this Session. A decision can name no other.
	approvers map[string]bool
}

func (gs *gateways) newReports(sessionID string, witnesses Witnesses) *gatewayReports {
	return &gatewayReports{
		shared: gs, sessionID: sessionID, witnesses: witnesses,
		questions: quota.New(maxGatewayQuestions), approvers: map[string]bool{"": true},
	}
}

// serve returns when l has closed, which it does at the first message that no sound gateway sends.
func (r *gatewayReports) serve(l *link.Link) error {
	broken := make(chan error, 1)
	reject := func(err error) error {
		select {
		case broken <- err:
		default:
		}
		l.Close()
		return err
	}
	h := link.Handlers{}
	link.Handle(h, func(_ context.Context, reported *eipv1.EgressDecision) (*gatewaypb.Done, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		decision, err := egress.CheckDecision(reported)
		if err == nil && !r.approvers[decision.GetApprover()] {
			err = errors.New("a decision names an approver who has given no answer")
		}
		if err != nil {
			return nil, reject(err)
		}
		return new(gatewaypb.Done), r.record(decision)
	})
	link.Handle(h, func(ctx context.Context, asked *gatewaypb.Question) (*gatewaypb.Answer, error) {
		question, err := egress.CheckQuestion(asked.GetQuestion())
		if err != nil {
			return nil, reject(err)
		}
		return r.ask(ctx, question, time.Duration(asked.GetPatienceNs())), nil
	})
	link.Handle(h, func(ctx context.Context, sending *gatewaypb.Sending) (*gatewaypb.Done, error) {
		r.shared.steps.endTurn(ctx, sending.GetHost())
		return new(gatewaypb.Done), nil
	})
	link.Handle(h, func(_ context.Context, read *gatewaypb.ReadResolverFiles) (*gatewaypb.ResolverFiles, error) {
		return r.shared.service.ResolverFiles(read.GetKnownVersion()), nil
	})
	l.SetHandlers(h)
	err := l.Serve()
	select {
	case err = <-broken:
	default:
	}
	return err
}

func (r *gatewayReports) record(d *eipv1.EgressDecision) error {
	r.shared.log.Info("egress", zap.String("session", r.sessionID), zap.Stringer("protocol", d.GetProtocol()),
		zap.String("host", d.GetHost()), zap.Uint32("port", d.GetPort()), zap.Bool("allowed", d.GetAllowed()), zap.String("rule", d.GetRule()))
	r.decisions.remember(d)
	r.shared.steps.history.NoteHost(d.GetHost(), d.GetAllowed())
	if r.witnesses.Decided == nil {
		return nil
	}
	return r.witnesses.Decided(r.sessionID, d)
}

func (r *gatewayReports) ask(ctx context.Context, question *eipv1.HostQuestion, patience time.Duration) *gatewaypb.Answer {
	if !r.questions.Take(1) {
		return &gatewaypb.Answer{Refusal: "too many questions wait already"}
	}
	defer r.questions.Give(1)
	by, err := r.witnesses.Ask(ctx, r.sessionID, question, patience)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.approvers[by] = true
	if err != nil {
		return &gatewaypb.Answer{By: by, Refusal: err.Error()}
	}
	return &gatewaypb.Answer{By: by}
}
