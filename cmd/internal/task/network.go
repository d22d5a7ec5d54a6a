package task

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
)

// askMs is how long an unlisted host waits for an answer, during this run.
func (r *Request) askMs() uint64 {
	switch {
	case r.AskMs != nil:
		return *r.AskMs
	case r.Terminal != nil:
		return netpolicy.DefaultAskMs
	default:
		return 0
	}
}

// addNetwork gives a new sandbox's spec the defaults of a Request.
func (r *Request) addNetwork(spec *sandbox.Spec) {
	if spec.Network = cmp.Or(spec.Network, sandbox.NetworkListed); spec.Network != sandbox.NetworkListed {
		return
	}
	if spec.AskMs = r.askMs(); r.Registries == nil || *r.Registries {
		spec.AllowHosts = netpolicy.Distinct(spec.AllowHosts, []string{netpolicy.Registries})
	}
}

// checkList refuses what has a meaning only for a network that is a list of hosts.
func (r *Request) checkList(network sandbox.Network) error {
	switch {
	case cmp.Or(network, sandbox.NetworkListed) == sandbox.NetworkListed:
		return nil
	case r.AskMs != nil && *r.AskMs > 0:
		return fmt.Errorf("the network is %s, and has no list of hosts to ask beyond", network)
	case r.Registries != nil && !*r.Registries && network != sandbox.NetworkNone:
		return fmt.Errorf("the network is %s, and has no list of hosts to leave the registries out of", network)
	default:
		return nil
	}
}

// amendment returns what the Request and its agent need of the network of a sandbox that exists, or nil.
func (t *Task) amendment() (*sandbox.Amendment, error) {
	r, box := &t.request, t.Sandbox
	a := sandbox.Amendment{Allow: r.Spec.AllowHosts, Secrets: r.Spec.Secrets, Requests: r.Spec.Requests, PrivateHosts: r.Spec.PrivateHosts}
	if r.Registries != nil && *r.Registries {
		a.Allow = append(slices.Clone(a.Allow), netpolicy.Registries)
	} else if r.Registries != nil && slices.Contains(box.AllowHosts, netpolicy.Registries) {
		a.Forget = []string{netpolicy.Registries}
	}
	// Whoever attaches leaves the questions as the run that started the program had them.
	if box.Network == sandbox.NetworkListed && box.AskMs != r.askMs() && (t.Running == nil || r.AskMs != nil) {
		a.AskMs = new(r.askMs())
	}
	if t.agent != nil {
		if err := t.addAgentTo(&a); err != nil {
			return nil, err
		}
	}
	if reflect.ValueOf(a).IsZero() {
		return nil, nil
	}
	return &a, box.CheckAmendment(t.Connection, a)
}

// amend connects anew, since a connection has the network that it was made with.
func (t *Task) amend(ctx context.Context, a sandbox.Amendment) (err error) {
	box := t.Sandbox
	if err := box.Amend(ctx, a); err != nil {
		return err
	}
	t.Connection.Close()
	if t.Connection, err = box.Connect(ctx, sandbox.Use{}); t.Running != nil {
		t.Running.Connection = t.Connection
	}
	return err
}

// addAgentTo adds only what the sandbox lacks, so that a host which the user has denied stays so.
func (t *Task) addAgentTo(a *sandbox.Amendment) error {
	box := t.Sandbox
	needs := sandbox.Spec{Network: box.Network}
	if err := t.agent.AddTo(&needs); err != nil {
		return err
	}
	for _, host := range needs.AllowHosts {
		if !slices.Contains(box.AllowHosts, host) && !netpolicy.Covered(netpolicy.Expand(box.DeniedHosts...), host) {
			a.Allow = append(slices.Clip(a.Allow), host)
		}
	}
	for _, key := range needs.Secrets {
		if !slices.ContainsFunc(box.Secrets, func(has sandbox.Secret) bool { return has.Name == key.Name && slices.Contains(has.Hosts, key.Hosts[0]) }) {
			a.Secrets = append(slices.Clip(a.Secrets), key)
		}
	}
	for _, host := range needs.UnaskedHosts {
		if box.Network == sandbox.NetworkListed && !slices.Contains(box.UnaskedHosts, host) {
			a.Unasked = append(a.Unasked, host)
		}
	}
	return nil
}

// openPorts adds the Request's. restore takes that back.
func (t *Task) openPorts(ctx context.Context) (restore func() error, _ error) {
	added := t.request.Spec.Ports
	if added.IsZero() {
		return func() error { return nil }, nil
	}
	var before sandbox.Ports
	err := t.Sandbox.ChangePorts(ctx, func(now sandbox.Ports) (sandbox.Ports, error) {
		before = now
		return now.With(added), nil
	})
	return func() error {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		return t.Sandbox.ChangePorts(ctx, func(sandbox.Ports) (sandbox.Ports, error) { return before, nil })
	}, err
}
