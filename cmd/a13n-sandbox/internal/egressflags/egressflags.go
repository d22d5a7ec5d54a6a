// Package egressflags has the command-line flags of a Session's egress policy.
package egressflags

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/netpolicy"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/usertext"
)

// Flags are the egress flags of one command. The zero value is ready.
type Flags struct {
	hosts   usertext.List
	secrets []string
	public  bool
}

// Register adds --allow-host and --secret to cmd.
func (f *Flags) Register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.hosts, "allow-host",
		"let commands reach this `host`, and none that is not allowed: name, *.name or address, with an optional :port")
	cmd.Flags().StringArrayVar(&f.secrets, "secret", nil,
		"`NAME:HOST[,HOST]` allows those hosts, and sends them your variable NAME, or the file that NAME_FILE names; commands see a placeholder")
}

// RegisterAllowEgress adds --allow-egress to cmd.
func (f *Flags) RegisterAllowEgress(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.public, "allow-egress", false, "let commands reach every public host")
}

// Request returns what the flags ask for, or nil if that is no policy.
func (f *Flags) Request() (*netpolicy.Request, error) {
	switch {
	case f.hosts == nil && f.secrets == nil && !f.public: // A list that is empty but not nil is --allow-host "": nothing is allowed.
		return nil, nil
	case f.public && f.hosts != nil:
		return nil, errors.New("--allow-egress and --allow-host exclude each other")
	}
	request := &netpolicy.Request{Public: f.public, Hosts: f.hosts}
	for _, flag := range f.secrets {
		secret, err := netpolicy.ParseBinding(flag)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(request.Secrets, func(b netpolicy.Binding) bool { return b.Name == secret.Name }) {
			return nil, fmt.Errorf("--secret %s is given twice: list its hosts in one flag, with commas", secret.Name)
		}
		request.Secrets = append(request.Secrets, secret)
	}
	return request, nil
}

// Policy is that of [Flags.Request].
func (f *Flags) Policy() (*eipv1.EgressPolicy, error) {
	request, err := f.Request()
	if err != nil {
		return nil, err
	}
	return request.Policy()
}
