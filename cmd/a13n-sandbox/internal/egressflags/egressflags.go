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
	hosts, private    usertext.List
	secrets, requests []string
	public            bool
}

// Register adds --allow-host and the flags of RegisterRules to cmd.
func (f *Flags) Register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.hosts, "allow-host",
		"let commands reach this `host`, and none that is not allowed: name, *.name or address, with an optional :port, or a set such as @npm")
	f.RegisterRules(cmd)
}

// RegisterRules adds --allow-request, --allow-private-host and --secret to cmd.
func (f *Flags) RegisterRules(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.requests, "allow-request", nil,
		"allow only the methods and paths of this `rule`, such as 'GET,HEAD api.example.com/v1/items/**'")
	cmd.Flags().Var(&f.private, "allow-private-host", "allow this `host` although its address is private, such as a company's mirror")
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
	case f.hosts == nil && f.secrets == nil && f.requests == nil && f.private == nil && !f.public: // A list that is empty but not nil is --allow-host "": nothing is allowed.
		return nil, nil
	case f.public && f.hosts != nil:
		return nil, errors.New("--allow-egress and --allow-host exclude each other")
	}
	request := &netpolicy.Request{Public: f.public, Hosts: f.hosts, Rules: netpolicy.Rules{PrivateHosts: f.private}}
	for _, flag := range f.requests {
		rule, err := netpolicy.ParseRequestRule(flag)
		if err != nil {
			return nil, err
		}
		request.Requests = append(request.Requests, rule)
	}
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
	return request, request.Check()
}

// Policy is that of [Flags.Request].
func (f *Flags) Policy() (*eipv1.EgressPolicy, error) {
	request, err := f.Request()
	if err != nil {
		return nil, err
	}
	return request.Policy()
}
