// Package sandbox is the one model of a sandbox, under every face and above every driver.
//
//	Spec ──MakePlan──▶ Plan ──Manager──▶ Sandbox
//
// Nothing here asks the user anything, or prints.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quantity"
)

// Where things are in a sandbox.
const (
	Workspace = "/workspace"
	HomePath  = "/mnt/home"
)

// Resolve returns the absolute path that name has in a sandbox's directory.
func Resolve(directory, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(directory, name)
}

// HostImage is the Image that has this machine's own programs, read-only.
const HostImage = "host"

// Home says what a sandbox may do with the user's home directory.
type Home string

// The ways to mount it.
const (
	HomeNone      Home = "none"
	HomeReadOnly  Home = "ro"
	HomeReadWrite Home = "rw"
)

// Network says what a sandbox can reach.
type Network string

// The networks.
const (
	// NetworkPublic is every public address but those of the machine and its neighbours.
	NetworkPublic Network = "public"
	// NetworkOpen is all that the machine reaches. With secrets, as format 1 stored it, it is NetworkPublic.
	NetworkOpen Network = "open"
	NetworkNone Network = "none"
	// NetworkListed is the allowed hosts and those of the secrets.
	NetworkListed Network = "listed"
)

// A Secret is a variable of this program's, and the hosts that get its value.
type Secret = netpolicy.Binding

// A Spec is what a sandbox is made of, and what it exposes. Drivers store its JSON.
type Spec struct {
	// Driver is empty to let the Manager choose.
	Driver string `json:"driver,omitempty"`
	// RuntimeClass, unless it is empty, is the cluster's name for what is to run it, such as a virtual machine.
	RuntimeClass string `json:"runtime_class,omitempty"`
	// Image is a reference to one, or [HostImage]. Otherwise Preset is a built-in name or a file, and blank if empty.
	Image  string `json:"image,omitempty"`
	Preset string `json:"preset"`
	// Project is the directory of this machine, without links, of which [Workspace] is a copy.
	Project string `json:"project,omitempty"`
	// KeepsSteps is implied by a Project, and outlasts it.
	KeepsSteps bool `json:"keeps_steps,omitempty"`
	// AgentCache, unless it is empty, is a directory of this machine that the sandbox has at [AgentsPath], read-only.
	AgentCache string `json:"agent_cache,omitempty"`
	// Home is none if empty.
	Home Home `json:"home_mount"`
	// HomeDirectory is what Home mounts. Empty is the user's own.
	HomeDirectory string `json:"home_directory,omitempty"`
	// Network, if empty, is listed when there are hosts, secrets or rules that allow or ask, and else public.
	Network Network `json:"network"`
	// AllowHosts may have sets, such as [netpolicy.Registries].
	AllowHosts []string `json:"allow_hosts,omitempty"`
	Secrets    []Secret `json:"secrets,omitempty"`
	netpolicy.Rules
	// HasGateway says that the daemon has one even if the network needs none, or lists nothing, so that this can be amended.
	HasGateway bool `json:"has_gateway,omitempty"`
	// PrivateRanges may be reached although they are not public. Settle drops them unless the network is checked.
	PrivateRanges []netip.Prefix `json:"private_ranges,omitempty"`
	// Each limit is zero for none.
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Millicores  uint64 `json:"cpu_millicores,omitempty"`
	PIDs        uint64 `json:"pids,omitempty"`
	// Defaults are the limits that the Plan has chosen. One of them that is zero cannot be enforced.
	Defaults LimitSet `json:"default_limits,omitzero"`
	// Lifted are the limits for which the Plan chooses no default.
	Lifted LimitSet `json:"lifted_limits,omitzero"`
	// Expires is when its processes end and it is deleted, or zero.
	Expires time.Time         `json:"expires,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	// MadeBy is "mcp" for an agent's sandbox, and "api" for one that a server has lent.
	MadeBy string `json:"made_by,omitempty"`
	// Ports are those that it is made with. [Sandbox.OpenPorts] has those that it has now.
	Ports Ports `json:"-"`
	// Once is nil for a sandbox that lasts.
	Once *Once `json:"-"`
}

// IsLaidOut reports whether the sandbox has no root of its own, and so takes a [OnceDriver].
func (s Spec) IsLaidOut() bool { return s.Once != nil && s.Image == "" && s.Preset == "" }

// Account returns who runs commands and owns [Workspace] on an image with that USER, and what a message calls it.
func (s Spec) Account(imageUser string) (user, subject string) {
	if s.Once != nil && s.Once.User != "" {
		return s.Once.User, "the user"
	}
	return imageUser, "the image's USER"
}

// A LimitSet picks among the limits that have a default.
type LimitSet struct {
	Memory bool `json:"memory,omitempty"`
	PIDs   bool `json:"pids,omitempty"`
}

// The daemon and its worker count against a sandbox's limits, and abort when they reach one.
const (
	minMemoryBytes = 32 << 20
	minPIDs        = 64
)

const (
	maxLabels     = 64
	maxLabelBytes = 1024
)

// Settle fills in the defaults, and refuses what contradicts itself.
func (s Spec) Settle() (Spec, error) {
	if s.Home = cmp.Or(s.Home, HomeNone); s.Image == "" && s.Once == nil {
		s.Preset = cmp.Or(s.Preset, "blank")
	}
	s.KeepsSteps = (s.KeepsSteps || s.Project != "") && s.Once == nil
	s, err := s.settleNetwork()
	if err := cmp.Or(s.CheckWords(), s.checkLabels(), err); err != nil {
		return s, err
	}
	switch {
	case s.Image != "" && s.Preset != "":
		return s, errors.New("a sandbox is made from an image or from a preset: choose one")
	case s.IsLaidOut() && s.RuntimeClass != "":
		return s, errors.New("a runtime class takes a cluster's driver, and an image or a preset")
	case s.IsLaidOut(): // its limits are the command's alone
	case s.MemoryBytes != 0 && s.MemoryBytes < minMemoryBytes:
		return s, fmt.Errorf("the memory limit covers the daemon too, and must be at least %s", quantity.FormatSize(minMemoryBytes))
	case s.PIDs != 0 && s.PIDs < minPIDs:
		return s, fmt.Errorf("the limit on processes covers the daemon's threads too, and must be at least %d", minPIDs)
	}
	if s.Home != HomeNone && s.HomeDirectory == "" {
		home, err := os.UserHomeDir()
		if err != nil || !filepath.IsAbs(home) {
			return s, errors.New("there is no home directory to mount: HOME must be an absolute path")
		}
		s.HomeDirectory = filepath.Clean(home)
	}
	return s, nil
}

// CheckWords is for a Spec that was stored. It gets no defaults: a network that has gone missing must not become an open one.
func (s Spec) CheckWords() error {
	switch {
	case !slices.Contains([]Home{HomeNone, HomeReadOnly, HomeReadWrite}, s.Home):
		return fmt.Errorf("the home mount %q is none of none, ro and rw", s.Home)
	case !slices.Contains([]Network{NetworkPublic, NetworkOpen, NetworkNone, NetworkListed}, s.Network):
		return fmt.Errorf("the network %q is none of public, open, none and listed", s.Network)
	default:
		return nil
	}
}

func (s Spec) checkLabels() error {
	if len(s.Labels) > maxLabels {
		return fmt.Errorf("a sandbox has at most %d labels", maxLabels)
	}
	for key, value := range s.Labels {
		if key == "" || strings.Contains(key, "=") || len(key)+len(value) > maxLabelBytes || !isPrintable(key+value) {
			return fmt.Errorf("the label %.64q must be KEY=VALUE, in at most %d printable bytes", key, maxLabelBytes)
		}
	}
	return nil
}

// ReachesAll reports whether every public host can be reached.
func (s Spec) ReachesAll() bool { return s.Network == NetworkPublic || s.Network == NetworkOpen }

// IsOpen reports whether nothing keeps the sandbox from this machine and its neighbours.
func (s Spec) IsOpen() bool { return s.Network == NetworkOpen && len(s.Secrets) == 0 }

// NeedsGateway reports whether only the daemon's gateway can enforce the network. A driver may use it for the others too.
func (s Spec) NeedsGateway() bool {
	return s.Network == NetworkListed || len(s.Secrets) > 0 || s.HasGateway || s.Network != NetworkNone && !s.SaysNothing()
}

// Hosts are the sets and hosts of a listed network, apart from its Rules.
func (s Spec) Hosts() []string { return netpolicy.Distinct(s.AllowHosts, s.request().WholeHosts()) }

func (s Spec) hasExpired() bool { return !s.Expires.IsZero() && !time.Now().Before(s.Expires) }
