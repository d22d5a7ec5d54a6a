package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"a13n-sandbox/cmd/internal/netpolicy"
)

// A Ceiling is the most that an operator lets someone else ask for.
type Ceiling struct {
	Presets, Images []string
	Home            Home
	// HomeDirectory is the only one that Home applies to.
	HomeDirectory string
	// Network is the widest. Any that reaches every public host allows every list too.
	Network       Network
	PrivateRanges []netip.Prefix
	// Hosts includes those of the Secrets.
	Hosts   []string
	Secrets []Secret
	// Each is zero for none.
	MemoryBytes, Millicores, PIDs uint64
}

// A Setting names a field of a Ceiling, so that a face can name its flag.
type Setting int

// The settings that can refuse a Spec.
const (
	SettingPresets Setting = iota
	SettingImages
	SettingHome
	SettingHomeDirectory
	SettingPublicNetwork
	SettingOpenNetwork
	SettingPrivateRanges
	SettingHosts
	SettingSecrets
	SettingMemory
	SettingCPUs
	SettingPIDs
)

// An ExcessError is a Spec that asks for more than its Ceiling.
type ExcessError struct {
	What    string
	Setting Setting
}

func (e *ExcessError) Error() string { return "the operator does not allow " + e.What }

func excess(setting Setting, format string, args ...any) error {
	return &ExcessError{fmt.Sprintf(format, args...), setting}
}

// Fit says why spec is not allowed, if so. A nil Ceiling allows all.
func (c *Ceiling) Fit(spec Spec) error {
	switch {
	case c == nil:
		return nil
	case spec.Image != "" && !slices.Contains(c.Images, spec.Image):
		return excess(SettingImages, "the image %q", spec.Image)
	case spec.Image == "" && !spec.IsLaidOut() && !slices.Contains(c.Presets, spec.Preset):
		return excess(SettingPresets, "the preset %q, only %q", spec.Preset, c.Presets)
	case spec.Home != HomeNone && spec.Home != c.Home && c.Home != HomeReadWrite:
		return excess(SettingHome, "the home mount %q", spec.Home)
	case spec.Home != HomeNone && spec.HomeDirectory != c.HomeDirectory:
		return excess(SettingHomeDirectory, "a mount of %q, which is not its own home directory", spec.HomeDirectory)
	case !spec.Ports.IsZero():
		return errors.New("only the user can give a sandbox a port")
	case exceeds(spec.MemoryBytes, c.MemoryBytes):
		return excess(SettingMemory, "more than %d MiB of memory", c.MemoryBytes>>20)
	case exceeds(spec.Millicores, c.Millicores):
		return excess(SettingCPUs, "more than %g processors", float64(c.Millicores)/1000)
	case exceeds(spec.PIDs, c.PIDs):
		return excess(SettingPIDs, "more than %d processes", c.PIDs)
	default:
		return c.fitNetwork(spec)
	}
}

// exceeds takes zero for no limit.
func exceeds(limit, ceiling uint64) bool { return ceiling != 0 && (limit == 0 || limit > ceiling) }

func (c *Ceiling) fitNetwork(spec Spec) error {
	anyHost := c.Network == NetworkPublic || c.Network == NetworkOpen
	switch {
	case spec.Network != NetworkNone && spec.Network != NetworkListed && !anyHost:
		return excess(SettingPublicNetwork, "a public or open network")
	case spec.IsOpen() && c.Network != NetworkOpen:
		return excess(SettingOpenNetwork, "a network that reaches this machine and its neighbours")
	case spec.Network == NetworkListed && len(spec.Allowed()) == 0 && !spec.HasGateway:
		return errors.New("a listed network needs allow_hosts or secrets")
	case len(spec.PrivateHosts) > 0:
		return fmt.Errorf("only the user can allow the private host %q", spec.PrivateHosts[0])
	case len(spec.AllowedRanges) > 0 && !anyHost:
		return excess(SettingHosts, "the range %s", spec.AllowedRanges[0])
	case spec.Network == NetworkNone:
		spec.PrivateRanges = nil // they open nothing
	}
	for _, opened := range spec.PrivateRanges {
		if !slices.ContainsFunc(c.PrivateRanges, func(own netip.Prefix) bool { return own.Bits() <= opened.Bits() && own.Overlaps(opened) }) {
			return excess(SettingPrivateRanges, "the private range %s", opened)
		}
	}
	hosts := slices.Clone(spec.AllowHosts)
	for _, timed := range spec.TimedHosts {
		hosts = append(hosts, timed.Host)
	}
	for _, rule := range spec.Requests {
		hosts = append(hosts, rule.Host)
	}
	for _, host := range hosts {
		if err := netpolicy.CheckHost(host); err != nil {
			return err
		} else if !anyHost && !netpolicy.Covered(c.Hosts, host) {
			return excess(SettingHosts, "the host %q", host)
		}
	}
	for _, secret := range spec.Secrets {
		bound, err := c.Secret(secret.Name)
		if err != nil {
			return err
		}
		for _, host := range secret.Hosts {
			if !netpolicy.Covered(bound.Hosts, host) {
				return excess(SettingSecrets, "sending the secret %q to %q", secret.Name, host)
			}
		}
	}
	return nil
}

// Secret returns the one of that name, with the hosts that the operator gave it.
func (c *Ceiling) Secret(name string) (Secret, error) {
	if i := slices.IndexFunc(c.Secrets, func(s Secret) bool { return s.Name == name }); i >= 0 {
		return c.Secrets[i], nil
	}
	return Secret{}, excess(SettingSecrets, "the secret %q", name)
}
