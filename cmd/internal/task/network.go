package task

import (
	"cmp"
	"context"
	"slices"

	"a13n-sandbox/cmd/internal/sandbox"
)

// addNetwork gives a new sandbox's spec the defaults of a Request.
func (r *Request) addNetwork(spec *sandbox.Spec) error {
	spec.Network = cmp.Or(spec.Network, sandbox.NetworkListed)
	return nil
}

// adjustNetwork refuses hosts and secrets that the sandbox lacks.
func (t *Task) adjustNetwork(context.Context) error {
	asked := t.request.Spec
	if len(asked.Secrets) > 0 || slices.ContainsFunc(asked.AllowHosts, func(host string) bool { return !slices.Contains(t.Sandbox.AllowHosts, host) }) {
		return &DifferenceError{t.Sandbox.Name, []string{"list of hosts"}}
	}
	return nil
}
