package mcpserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
)

// madeBy marks the sandboxes that agents have made.
const madeBy = "mcp"

// A policy is the most that the operator lets an agent have. It makes no system call.
type policy struct {
	folders hostfs.Folders
	home    box.Home
	// homeDirectory is the only one that home applies to.
	homeDirectory string
	// openNetwork allows every public host, and localNetwork this machine and its neighbours too.
	openNetwork, localNetwork bool
	privateRanges             []netip.Prefix
	// hosts includes those of the secrets.
	hosts   []string
	secrets []box.Secret
	presets []string
	routes  []string
	// sandboxes are the operator's own, which are handed over as they are.
	sandboxes    []string
	maxSandboxes uint
	// Each ceiling is zero for none.
	memoryBytes, millicores, pids uint64
	lifted                        box.LimitSet
	defaults                      defaultLimits
}

// allowNetwork takes the value of --allow-network.
func (p *policy) allowNetwork(value string) error {
	if !slices.Contains([]string{"public", "open", "true", "false"}, value) {
		return errors.New("it must be public or open")
	}
	p.openNetwork, p.localNetwork = value != "false", value == "open"
	return nil
}

// A reach is the network that an agent asks for.
type reach struct {
	Network    box.Network `json:"network,omitempty" enum:"none listed public open" jsonschema:"Default none, or listed if there are allow_hosts or secrets. public is the internet. open is public too, unless the operator lets a named sandbox reach the host's own network. env_inspect tells what this server allows"`
	AllowHosts []string    `json:"allow_hosts,omitempty" jsonschema:"The only hosts to reach: name or *.name, with an optional :port"`
	Secrets    []string    `json:"secrets,omitempty" jsonschema:"Names of secrets that env_inspect lists. Each is a variable with a placeholder, which becomes the real value in requests to the secret's hosts"`
}

func (r reach) isZero() bool { return r.Network == "" && len(r.AllowHosts) == 0 && len(r.Secrets) == 0 }

// grant completes what an agent asks for, and refuses it unless it fits.
func (p *policy) grant(spec box.Spec, r reach) (box.Spec, error) {
	spec.Preset, spec.Home, spec.MadeBy = cmp.Or(spec.Preset, "blank"), cmp.Or(spec.Home, box.HomeNone), madeBy
	spec.MemoryBytes, spec.Millicores, spec.PIDs = cmp.Or(spec.MemoryBytes, p.memoryBytes), cmp.Or(spec.Millicores, p.millicores), cmp.Or(spec.PIDs, p.pids)
	if spec.Home != box.HomeNone {
		spec.HomeDirectory = p.homeDirectory
	}
	spec.Lifted = box.LimitSet{Memory: p.lifted.Memory && spec.MemoryBytes == 0, PIDs: p.lifted.PIDs && spec.PIDs == 0}
	spec.Network, spec.PrivateRanges = cmp.Or(r.Network, box.NetworkNone), p.privateRanges
	if spec.Network == box.NetworkOpen && !p.localNetwork {
		spec.Network = box.NetworkPublic
	}
	if len(r.AllowHosts) > 0 { // a model sends [] for what it leaves out, and to a Spec that allows no host
		spec.AllowHosts = r.AllowHosts
	}
	if r.Network == "" && !r.isZero() {
		spec.Network = box.NetworkListed
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.Secrets))) {
		secret, err := p.secret(name)
		if err != nil {
			return spec, err
		}
		spec.Secrets = append(spec.Secrets, secret)
	}
	if err := cmp.Or(p.fit(spec), p.fitDefaults(spec)); err != nil {
		return spec, err
	}
	return spec.Settle()
}

func (p *policy) secret(name string) (box.Secret, error) {
	if i := slices.IndexFunc(p.secrets, func(s box.Secret) bool { return s.Name == name }); i >= 0 {
		return p.secrets[i], nil
	}
	return box.Secret{}, refusal(fmt.Sprintf("the secret %q", name), "--secret")
}

func refusal(what, flag string) error {
	return fmt.Errorf("this server does not allow %s: that is up to its operator, with %s", what, flag)
}

// route tells first of a route that is missing, which no flag would open.
func (p *policy) route(property string) (route.Route, error) {
	chosen, err := route.Choose(property, runtime.GOOS, nil)
	if err == nil && !slices.Contains(p.routes, property) {
		err = refusal("the route for "+property, "--allow-route")
	}
	return chosen, err
}

// sees reports whether the agent may know of a sandbox.
func (p *policy) sees(s *box.Sandbox) bool {
	return s.MadeBy == madeBy || slices.Contains(p.sandboxes, s.Name)
}

// admit says why the agent may not use a sandbox that exists, if so. Another server may have made it.
func (p *policy) admit(s *box.Sandbox) error {
	switch {
	case slices.Contains(p.sandboxes, s.Name):
		return nil
	case s.MadeBy != madeBy && s.Err != nil: // nothing tells who made it
		return s.Err
	case s.MadeBy != madeBy:
		return refusal(fmt.Sprintf("the sandbox %q, which was not made through MCP", s.Name), "--allow-sandbox")
	}
	spec := s.Spec
	if spec.Network == box.NetworkOpen && s.PredatesPublic() {
		spec.Network = box.NetworkPublic // it keeps the flag that it was made under
	}
	if err := p.fit(spec); err != nil {
		return fmt.Errorf("the sandbox %q was made under other rules, and %w", s.Name, err)
	}
	return nil
}

func (p *policy) fit(spec box.Spec) error {
	switch {
	case !slices.Contains(p.presets, spec.Preset):
		return refusal(fmt.Sprintf("the preset %q, only %q", spec.Preset, p.presets), "--allow-preset")
	case spec.Home != box.HomeNone && spec.Home != p.home && p.home != box.HomeReadWrite:
		return refusal(fmt.Sprintf("the home mount %q", spec.Home), "--allow-home-mount")
	case spec.Home != box.HomeNone && spec.HomeDirectory != p.homeDirectory:
		return refusal(fmt.Sprintf("a mount of %q, which is not its own home directory", spec.HomeDirectory), "--allow-sandbox")
	case exceeds(spec.MemoryBytes, p.memoryBytes):
		return refusal(fmt.Sprintf("more than %d MiB of memory", p.memoryBytes>>20), "--memory")
	case exceeds(spec.Millicores, p.millicores):
		return refusal(fmt.Sprintf("more than %g processors", float64(p.millicores)/1000), "--cpus")
	case exceeds(spec.PIDs, p.pids):
		return refusal(fmt.Sprintf("more than %d processes", p.pids), "--pids")
	default:
		return p.fitNetwork(spec)
	}
}

// exceeds takes zero for no limit.
func exceeds(limit, ceiling uint64) bool { return ceiling != 0 && (limit == 0 || limit > ceiling) }

func (p *policy) fitNetwork(spec box.Spec) error {
	if spec.Network != box.NetworkNone && spec.Network != box.NetworkListed && !p.openNetwork {
		return refusal("a public or open network", "--allow-network")
	}
	if spec.IsOpen() && !p.localNetwork {
		return refusal("a network that reaches this machine and its neighbours", "--allow-network=open")
	}
	for _, opened := range spec.PrivateRanges {
		if !slices.ContainsFunc(p.privateRanges, func(own netip.Prefix) bool { return own.Bits() <= opened.Bits() && own.Overlaps(opened) }) {
			return refusal("the private range "+opened.String(), box.RangesVariable)
		}
	}
	for _, host := range spec.AllowHosts {
		if _, err := parseHost(host); err != nil {
			return err
		} else if !p.openNetwork && !covered(p.hosts, host) {
			return refusal(fmt.Sprintf("the host %q", host), "--allow-host")
		}
	}
	for _, secret := range spec.Secrets {
		bound, err := p.secret(secret.Name)
		if err != nil {
			return err
		}
		for _, host := range secret.Hosts {
			if !covered(bound.Hosts, host) {
				return refusal(fmt.Sprintf("sending the secret %q to %q", secret.Name, host), "--secret")
			}
		}
	}
	if spec.Network == box.NetworkListed && len(spec.Hosts()) == 0 {
		return errors.New("a listed network needs allow_hosts or secrets")
	}
	return nil
}
