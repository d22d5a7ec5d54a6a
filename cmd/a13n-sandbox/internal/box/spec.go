package box

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/quantity"
)

// Where things are in a sandbox.
const (
	Workspace = "/workspace"
	HomePath  = "/mnt/home"
)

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
	// NetworkOpen is the engine's default network. With secrets, as format 1 stored it, it is NetworkPublic.
	NetworkOpen Network = "open"
	NetworkNone Network = "none"
	// NetworkListed is the allowed hosts and those of the secrets.
	NetworkListed Network = "listed"
)

// A Secret is a variable of this program's, and the hosts that get its value.
type Secret = egressflags.Binding

// A Spec is what a sandbox is made of, and what it exposes. Its JSON is stored in a label.
type Spec struct {
	// Preset is a built-in name or a file. Empty is blank.
	Preset string `json:"preset"`
	// Home is none if empty.
	Home Home `json:"home_mount"`
	// HomeDirectory is what Home mounts. Empty is the user's own.
	HomeDirectory string `json:"home_directory,omitempty"`
	// Network, if empty, is listed when there are hosts or secrets, and else public.
	Network    Network  `json:"network"`
	AllowHosts []string `json:"allow_hosts,omitempty"`
	Secrets    []Secret `json:"secrets,omitempty"`
	// PrivateRanges may be reached although they are not public. Settle drops them unless the network is checked.
	PrivateRanges []netip.Prefix `json:"private_ranges,omitempty"`
	// Each limit is zero for none.
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Millicores  uint64 `json:"cpu_millicores,omitempty"`
	PIDs        uint64 `json:"pids,omitempty"`
	// Defaults are the limits that Create has chosen. One of them that is zero cannot be enforced.
	Defaults LimitSet `json:"default_limits,omitzero"`
	// Lifted are the limits for which Create chooses no default.
	Lifted LimitSet `json:"lifted_limits,omitzero"`
	// MadeBy is "mcp" for an agent's sandbox.
	MadeBy string `json:"made_by,omitempty"`
}

// Settle fills in the defaults, and refuses what contradicts itself.
func (s Spec) Settle() (Spec, error) {
	s.Preset, s.Home = cmp.Or(s.Preset, "blank"), cmp.Or(s.Home, HomeNone)
	if s.Network == "" {
		if s.Network = NetworkPublic; s.AllowHosts != nil || len(s.Secrets) > 0 {
			s.Network = NetworkListed
		}
	}
	if err := s.checkWords(); err != nil {
		return s, err
	}
	switch {
	case s.reachesAll() && s.AllowHosts != nil, s.Network == NetworkNone && len(s.AllowHosts) > 0:
		return s, fmt.Errorf("the network is either %s or limited to allowed hosts: choose one", s.Network)
	case s.Network == NetworkNone && len(s.Secrets) > 0:
		return s, errors.New("a secret is sent to its hosts, which takes a network")
	case s.MemoryBytes != 0 && s.MemoryBytes < minMemoryBytes:
		return s, fmt.Errorf("the memory limit covers the daemon too, and must be at least %s", quantity.FormatSize(minMemoryBytes))
	case s.PIDs != 0 && s.PIDs < minPIDs:
		return s, fmt.Errorf("the limit on processes covers the daemon's threads too, and must be at least %d", minPIDs)
	}
	if s.Network == NetworkOpen && len(s.Secrets) > 0 {
		s.Network = NetworkPublic // the gateway reaches no more
	}
	if s.egress() == nil && !s.hasFirewall() {
		s.PrivateRanges = nil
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

func (s Spec) checkWords() error {
	switch {
	case !slices.Contains([]Home{HomeNone, HomeReadOnly, HomeReadWrite}, s.Home):
		return fmt.Errorf("the home mount %q is none of none, ro and rw", s.Home)
	case !slices.Contains([]Network{NetworkPublic, NetworkOpen, NetworkNone, NetworkListed}, s.Network):
		return fmt.Errorf("the network %q is none of public, open, none and listed", s.Network)
	default:
		return nil
	}
}

// reachesAll reports whether every public host can be reached.
func (s Spec) reachesAll() bool { return s.Network == NetworkPublic || s.Network == NetworkOpen }

// IsOpen reports whether nothing keeps the sandbox from this machine and its neighbours.
func (s Spec) IsOpen() bool { return s.Network == NetworkOpen && s.egress() == nil }

// egress is nil unless the daemon controls the network.
func (s Spec) egress() *egressflags.Request {
	if s.Network != NetworkListed && len(s.Secrets) == 0 {
		return nil
	}
	return &egressflags.Request{Public: s.reachesAll(), Hosts: s.AllowHosts, Secrets: s.Secrets}
}

// Capabilities are those that are added to the engine's defaults.
func (s Spec) Capabilities() []string {
	if s.egress() == nil {
		return nil
	}
	return []string{"SYS_ADMIN", "NET_ADMIN", "NET_RAW"} // Docker gives the last by default, and Podman does not
}

// Hosts are all that a listed network reaches.
func (s Spec) Hosts() []string {
	hosts := slices.Clone(s.AllowHosts)
	for _, secret := range s.Secrets {
		hosts = append(hosts, secret.Hosts...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// Exposure tells people what the sandbox can reach, a subject on each line.
func (s *Sandbox) Exposure() []string {
	lines := []string{"home: " + s.describeHome(), "network: " + s.describeNetwork()}
	if len(s.PrivateRanges) > 0 {
		lines = append(lines, "private ranges: "+joinRanges(s.PrivateRanges, ", ")+" count as public")
	}
	if s.hasFirewall() && len(s.proxies) > 0 {
		lines = append(lines, "proxy: "+strings.Join(s.proxies, ", ")+", from the engine's settings, and all that it forwards to")
	}
	for _, secret := range s.Secrets {
		lines = append(lines, fmt.Sprintf("secret: %s is sent to %s, and commands see a placeholder", secret.Name, strings.Join(secret.Hosts, ", ")))
	}
	added := "none"
	if capabilities := s.Capabilities(); capabilities != nil {
		added = strings.Join(capabilities, ", ") + " and no AppArmor profile or SELinux label, for the daemon alone"
	}
	return append(lines, "added capabilities: "+added, "resources: "+s.describeLimits())
}

func (s Spec) describeHome() string {
	switch s.Home {
	case HomeReadOnly:
		return fmt.Sprintf("%q can be read at %s", s.HomeDirectory, HomePath)
	case HomeReadWrite:
		return fmt.Sprintf("%q can be read and changed at %s", s.HomeDirectory, HomePath)
	default:
		return "not mounted"
	}
}

func (s Spec) describeNetwork() string {
	switch hosts := s.Hosts(); {
	case s.reachesAll() && len(s.Secrets) > 0:
		return "every public host"
	case s.Network == NetworkPublic:
		return "public addresses, and not this machine, its neighbours or a cloud's metadata service"
	case s.Network == NetworkOpen:
		return "open, to all that the engine's network reaches, this machine and its neighbours included"
	case len(hosts) == 0:
		return "none"
	default:
		return "only " + strings.Join(hosts, ", ")
	}
}
