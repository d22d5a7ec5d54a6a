package session

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/shortage"
)

// maxGatewaySockets bounds what a worker can make the daemon hold.
const maxGatewaySockets = 8

// A network is a controlled Session's way out: its gateway, and what that has lately decided.
type network struct {
	gateway *egress.Gateway

	// updating keeps the workers' variables in the order of the policy's revisions.
	updating sync.Mutex
	// workers are the Session's and its companions', with some that have gone.
	workers []*worker

	decisions decisions
}

// newNetwork validates a policy. No traffic flows until connect.
func (v *Supervisor) newNetwork(sessionID string, spec Spec) (*network, error) {
	n := new(network)
	var ask egress.Asker
	if spec.Ask != nil {
		ask = func(ctx context.Context, question *eipv1.HostQuestion, patience time.Duration) (string, error) {
			return spec.Ask(ctx, sessionID, question, patience)
		}
	}
	var err error
	n.gateway, err = v.egress.NewGateway(spec.Policy, func(d *eipv1.EgressDecision) error {
		v.log.Info("egress", zap.String("session", sessionID), zap.Stringer("protocol", d.GetProtocol()),
			zap.String("host", d.GetHost()), zap.Uint32("port", d.GetPort()), zap.Bool("allowed", d.GetAllowed()), zap.String("rule", d.GetRule()))
		n.decisions.remember(d)
		v.history.NoteHost(d.GetHost(), d.GetAllowed())
		if spec.Decided == nil {
			return nil
		}
		return spec.Decided(sessionID, d)
	}, ask)
	return n, err
}

// connect gives the gateway the sockets that the worker opened in its namespace, before any command can run there.
func (n *network) connect(ctx context.Context, w *worker) error {
	var sockets []*os.File
	for range min(w.ready.GetGatewaySockets(), maxGatewaySockets) {
		answer := &link.WithFile{Message: new(linkpb.Done)}
		if err := w.call(ctx, new(linkpb.TakeSocket), answer); err != nil {
			for _, socket := range sockets {
				_ = socket.Close()
			}
			return err
		}
		sockets = append(sockets, answer.File)
	}
	if err := n.gateway.Start(sockets); err != nil {
		return wire.Errorf(shortage.BusyOr(eipv1.ErrorType_INTERNAL_ERROR, err), "cannot start the Session's gateway: %v", err)
	}
	return n.admit(ctx, w)
}

// admit gives w the gateway's variables, now and after each update.
func (n *network) admit(ctx context.Context, w *worker) error {
	n.updating.Lock()
	defer n.updating.Unlock()
	n.workers = append(slices.DeleteFunc(n.workers, (*worker).isGone), w)
	return n.shareVariables(ctx, w)
}

func (n *network) shareVariables(ctx context.Context, w *worker) error {
	fixed, defaults := n.gateway.Variables()
	return w.call(ctx, &linkpb.FixedVariables{Variables: fixed, Defaults: defaults}, new(linkpb.Done))
}

// UpdateEgress changes a controlled Session's policy. The next command has the new placeholders.
func (s *Session) UpdateEgress(ctx context.Context, params *eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	n := s.network
	n.updating.Lock()
	defer n.updating.Unlock()
	status, err := n.gateway.Update(params)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workerPatience)
	defer cancel()
	for _, w := range n.workers {
		if failure := n.shareVariables(ctx, w); w == s.worker {
			err = failure // another that does not answer is ending
		}
	}
	return status, err
}
