package mcpserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/sandbox"
)

// madeBy marks the sandboxes that agents have made.
const madeBy = "mcp"

// A policy is the most that the operator lets an agent have. It makes no system call.
type policy struct {
	folders hostfs.Folders
	sandbox.Ceiling
	routes []string
	// system is the GOOS whose routes there are.
	system string
	// askable are the hosts that the agent may ask the user for, beyond the Ceiling's.
	askable []string
	// sandboxes are the operator's own, which are handed over as they are.
	sandboxes    []string
	maxSandboxes uint
	lifted       sandbox.LimitSet
	defaults     defaultLimits
}

// allowNetwork takes the value of --allow-network.
func (p *policy) allowNetwork(value string) error {
	if !slices.Contains([]string{"public", "open", "true", "false"}, value) {
		return errors.New("it must be public or open")
	}
	p.Network = map[string]sandbox.Network{"public": sandbox.NetworkPublic, "true": sandbox.NetworkPublic, "open": sandbox.NetworkOpen}[value]
	return nil
}

// A reach is the network that an agent asks for.
type reach struct {
	Network    sandbox.Network `json:"network,omitempty" enum:"none listed public open" jsonschema:"Default none, or listed if there are allow_hosts or secrets. public is the internet. open is public too, unless the operator lets a named sandbox reach the host's own network. env_inspect tells what this server allows"`
	AllowHosts []string        `json:"allow_hosts,omitempty" jsonschema:"The only hosts to reach: name or *.name, with an optional :port, or a set such as @npm or @pypi, which allows downloads"`
	Secrets    []string        `json:"secrets,omitempty" jsonschema:"Names of secrets that env_inspect lists. Each is a variable with a placeholder, which becomes the real value in requests to the secret's hosts"`
}

func (r reach) isZero() bool { return r.Network == "" && len(r.AllowHosts) == 0 && len(r.Secrets) == 0 }

// grant completes what an agent asks for, and refuses it unless it fits.
func (p *policy) grant(spec sandbox.Spec, r reach) (sandbox.Spec, error) {
	if spec.Home, spec.MadeBy = cmp.Or(spec.Home, sandbox.HomeNone), madeBy; spec.Image == "" && spec.Once == nil {
		spec.Preset = cmp.Or(spec.Preset, "blank")
	}
	spec.MemoryBytes, spec.Millicores, spec.PIDs = cmp.Or(spec.MemoryBytes, p.MemoryBytes), cmp.Or(spec.Millicores, p.Millicores), cmp.Or(spec.PIDs, p.PIDs)
	if spec.Home != sandbox.HomeNone {
		spec.HomeDirectory = p.HomeDirectory
	}
	spec.Lifted = sandbox.LimitSet{Memory: p.lifted.Memory && spec.MemoryBytes == 0, PIDs: p.lifted.PIDs && spec.PIDs == 0}
	spec.Network, spec.PrivateRanges = cmp.Or(r.Network, sandbox.NetworkNone), p.PrivateRanges
	if spec.Network == sandbox.NetworkOpen && (p.Network != sandbox.NetworkOpen || spec.Once != nil) {
		spec.Network = sandbox.NetworkPublic
	}
	if len(r.AllowHosts) > 0 { // a model sends [] for what it leaves out, and to a Spec that allows no host
		spec.AllowHosts = r.AllowHosts
	}
	if r.Network == "" && !r.isZero() {
		spec.Network = sandbox.NetworkListed
	}
	if spec.Network == sandbox.NetworkNone && spec.Once == nil && len(p.askable) > 0 && len(r.AllowHosts)+len(r.Secrets) == 0 {
		// It reaches nothing all the same. A container with no network has no gateway to hold a question.
		spec.Network, spec.HasGateway = sandbox.NetworkListed, true
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.Secrets))) {
		secret, err := p.Secret(name)
		if err != nil {
			return spec, nameFlag(err)
		}
		spec.Secrets = append(spec.Secrets, secret)
	}
	if err := cmp.Or(p.fit(spec), p.fitDefaults(spec)); err != nil {
		return spec, err
	}
	return spec.Settle()
}

func refusal(what, flag string) error {
	return fmt.Errorf("this server does not allow %s: that is up to its operator, with %s", what, flag)
}

// route tells first of a route that is missing, which no flag would open.
func (p *policy) route(property string) (route.Route, error) {
	chosen, err := route.Choose(property, p.system, nil)
	if err == nil && !slices.Contains(p.routes, property) {
		err = refusal("the route for "+property, "--allow-route")
	}
	return chosen, err
}

// sees reports whether the agent may know of a sandbox.
func (p *policy) sees(s *sandbox.Sandbox) bool {
	return s.MadeBy == madeBy || slices.Contains(p.sandboxes, s.Name)
}

// admit says why the agent may not use a sandbox that exists, if so. Another server may have made it.
func (p *policy) admit(s *sandbox.Sandbox) error {
	switch {
	case slices.Contains(p.sandboxes, s.Name):
		return nil
	case s.MadeBy != madeBy && s.Err != nil: // nothing tells who made it
		return s.Err
	case s.MadeBy != madeBy:
		return refusal(fmt.Sprintf("the sandbox %q, which was not made through MCP", s.Name), "--allow-sandbox")
	}
	spec := s.AsMade() // what its user has allowed since is no matter for the flags
	if spec.Network == sandbox.NetworkOpen && s.PredatesPublic {
		spec.Network = sandbox.NetworkPublic // it keeps the flag that it was made under
	}
	if err := p.fit(spec); err != nil {
		return fmt.Errorf("the sandbox %q was made under other rules, and %w", s.Name, err)
	}
	return nil
}

func (p *policy) fit(spec sandbox.Spec) error { return nameFlag(p.Fit(spec)) }

// nameFlag words a refusal of the Ceiling's with the flag that would lift it.
func nameFlag(err error) error {
	excess, ok := errors.AsType[*sandbox.ExcessError](err)
	if !ok {
		return err
	}
	return refusal(excess.What, map[sandbox.Setting]string{
		sandbox.SettingPresets: "--allow-preset", sandbox.SettingImages: "--allow-image",
		sandbox.SettingHome: "--allow-home-mount", sandbox.SettingHomeDirectory: "--allow-sandbox",
		sandbox.SettingPublicNetwork: "--allow-network", sandbox.SettingOpenNetwork: "--allow-network=open",
		sandbox.SettingPrivateRanges: sandbox.RangesVariable, sandbox.SettingHosts: "--allow-host", sandbox.SettingSecrets: "--secret",
		sandbox.SettingMemory: "--memory", sandbox.SettingCPUs: "--cpus", sandbox.SettingPIDs: "--pids",
	}[excess.Setting])
}
