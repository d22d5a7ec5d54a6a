package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/gatewaypb"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// refusalPause follows each refusal of a Session's traffic, so that commands cannot keep the daemon busy with it.
const refusalPause = 50 * time.Millisecond

// A gateway starts a controlled Session's gatewayProcess when that is first needed. One that fails to
// start is tried again at the next packet. One that has served and died is not: only it knew which names the
// stand-in addresses mean, and it may have died of what a command sent.
type gateway struct {
	shared  *gateways
	log     *zap.Logger
	network *egress.Network
	sockets *egress.Sockets
	reports *gatewayReports

	ctx      context.Context // ends at close
	cancel   context.CancelFunc
	watching sync.WaitGroup

	// mu is held while the process starts, and while the policy changes.
	mu      sync.Mutex
	process *gatewayProcess // nil until one has started
	// hasFailed says that a failure to start is in the log.
	hasFailed bool
}

func errGatewayEnded() error {
	return wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "the Session's egress gateway has ended, so its network is closed: open a new Session, or restart the sandbox")
}

// newGateway takes sockets over.
func (gs *gateways) newGateway(network *egress.Network, sockets *egress.Sockets, reports *gatewayReports) *gateway {
	g := &gateway{shared: gs, log: gs.log.With(zap.String("session", reports.sessionID)), network: network, sockets: sockets, reports: reports}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.watching.Go(g.watchSockets)
	return g
}

// watchSockets refuses the traffic that no process serves.
func (g *gateway) watchSockets() {
	for g.sockets.Await() {
		if p, err := g.started(); err == nil {
			<-p.gone
		}
		g.sockets.Refuse()
		select {
		case <-g.ctx.Done():
		case <-time.After(refusalPause):
		}
	}
}

// started returns the process, which may have died since.
func (g *gateway) started() (*gatewayProcess, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.process != nil {
		return g.process, nil
	}
	p, err := g.start()
	switch {
	case err == nil:
		g.process = p
		g.watching.Go(func() { g.reportEnd(p) })
		return p, nil
	case g.ctx.Err() != nil:
		return nil, errGatewayEnded()
	case !g.hasFailed:
		g.hasFailed = true
		g.log.Warn("cannot start a Session's gateway: its traffic is refused until one starts", zap.Error(err))
	}
	return nil, wire.Errorf(eipv1.ErrorType_BUSY, "cannot start the Session's egress gateway, as happens at a limit on processes or memory: see the daemon's log")
}

func (g *gateway) start() (*gatewayProcess, error) {
	if err := g.ctx.Err(); err != nil {
		return nil, err
	}
	setup, err := g.network.Setup()
	if err != nil {
		return nil, err
	}
	setup.ReportsSending = g.shared.steps.history != nil
	p, err := g.shared.launch(g.ctx, g.sockets, g.reports)
	if err != nil {
		return nil, err
	}
	if err = p.demand(&gatewaypb.Confine{Account: g.shared.account}); err == nil {
		err = p.demand(setup)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", errors.Join(err, p.failure), p.stderr)
	}
	return p, nil
}

// reportEnd tells the log and the Session's Hosts if p ends before the Session does.
func (g *gateway) reportEnd(p *gatewayProcess) {
	<-p.gone
	if g.ctx.Err() == nil {
		g.log.Error("a Session's gateway has ended, and its network is closed", zap.Error(p.failure), zap.String("stderr", p.stderr))
		g.reports.decisions.end(errGatewayEnded())
	} else if p.stderr != "" {
		g.log.Warn("a Session's gateway has complained", zap.String("stderr", p.stderr))
	}
}

// update serves egress.update. It starts no process.
func (g *gateway) update(params *eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.network.Update(params, func(next *gatewaypb.Policy) error {
		if g.process != nil && g.process.demand(next) != nil {
			return errGatewayEnded()
		}
		return nil
	})
}

// ask serves egress.ask.
func (g *gateway) ask(ctx context.Context, params *eipv1.EgressAskParams) (*eipv1.EgressAskResult, error) {
	question, err := egress.CheckQuestion(params.GetQuestion())
	if err != nil {
		return nil, err
	}
	p, err := g.started()
	if err != nil {
		return nil, err
	}
	result := new(eipv1.EgressAskResult)
	switch err := p.link.Call(ctx, &eipv1.EgressAskParams{Question: question, WaitMs: params.GetWaitMs()}, result); {
	case err == nil:
		return &eipv1.EgressAskResult{Approved: result.GetApproved(), Reason: result.GetReason()}, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		return nil, errGatewayEnded()
	}
}

// close cuts all traffic, and returns once the process is gone.
func (g *gateway) close() {
	g.cancel()
	g.sockets.Interrupt()
	// A start that is under way ends first, and none follows.
	_, _ = g.started()
	g.watching.Wait()
	g.sockets.Close()
}
