package session

import (
	"context"
	"os"
	"slices"
	"sync"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/shortage"
)

// maxGatewaySockets bounds what a worker can make the daemon hold.
const maxGatewaySockets = 8

// A network is a controlled Session's policy and gateway.
type network struct {
	*egress.Network
	gateway *gateway // nil until connect
	reports *gatewayReports

	// updating keeps the workers' variables in the order of the policy's revisions.
	updating sync.Mutex
	// workers are those of the Session and its companions. Some may have exited.
	workers []*worker
}

// newNetwork validates a policy. No traffic flows until connect.
func (gs *gateways) newNetwork(sessionID string, asked *eipv1.EgressPolicy, witnesses Witnesses) (*network, error) {
	policy, err := gs.service.NewNetwork(asked)
	if err != nil {
		return nil, err
	}
	return &network{Network: policy, reports: gs.newReports(sessionID, witnesses)}, nil
}

// connect takes the sockets that the worker opened in its namespace, before any command can run there.
// Unless it fails, the caller closes the gateway.
func (n *network) connect(ctx context.Context, w *worker) error {
	var files []*os.File
	for range min(w.ready.GetGatewaySockets(), maxGatewaySockets) {
		answer := &link.WithFile{Message: new(linkpb.Done)}
		if err := w.call(ctx, new(linkpb.TakeSocket), answer); err != nil {
			for _, file := range files {
				_ = file.Close()
			}
			return err
		}
		files = append(files, answer.File)
	}
	sockets, err := egress.HoldSockets(files)
	if err != nil {
		return wire.Errorf(shortage.BusyOr(eipv1.ErrorType_INTERNAL_ERROR, err), "cannot take the sockets of the Session's gateway: %v", err)
	}
	if err := n.admit(ctx, w); err != nil {
		sockets.Close()
		return err
	}
	n.gateway = n.reports.shared.newGateway(n.Network, sockets, n.reports)
	return nil
}

// admit gives w the gateway's variables, now and after each update.
func (n *network) admit(ctx context.Context, w *worker) error {
	n.updating.Lock()
	defer n.updating.Unlock()
	n.workers = append(slices.DeleteFunc(n.workers, (*worker).isGone), w)
	return n.shareVariables(ctx, w)
}

func (n *network) shareVariables(ctx context.Context, w *worker) error {
	fixed, defaults := n.Variables()
	return w.call(ctx, &linkpb.FixedVariables{Variables: fixed, Defaults: defaults}, new(linkpb.Done))
}

// update changes the policy and sends every worker the new variables. Only a failure to reach caller is an error.
func (n *network) update(ctx context.Context, caller *worker, params *eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	n.updating.Lock()
	defer n.updating.Unlock()
	status, err := n.gateway.update(params)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workerPatience)
	defer cancel()
	for _, w := range n.workers {
		if failure := n.shareVariables(ctx, w); w == caller {
			err = failure // any other worker that does not answer is exiting
		}
	}
	return status, err
}
