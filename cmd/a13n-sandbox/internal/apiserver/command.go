package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/quota"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const help = `Serve sandboxes to programs that use E2B's SDKs, and print the three variables that point those here.

The flags are the most that a program can ask for. With none it gets the built-in presets and any
public image, and reaches public hosts, but not this machine, its neighbours or other sandboxes.
No request can name a file or folder of this machine.

The key is made once and kept, unless A13N_SANDBOX_API_KEY or --keys gives yours.
Sandboxes outlast the server, and the next one takes them over.`

// The limits of a sandbox, where the machine can enforce them and the operator names none.
const (
	defaultMemoryBytes = 4 << 30
	defaultPIDs        = 2048
)

// minRequests leaves each queue of idleConns room for connections whose requests have yet to be read.
const minRequests = 32

type flags struct {
	listening
	keys, audit          string
	driver, runtimeClass string

	ceiling     sandbox.Ceiling
	lifted      sandbox.LimitSet
	presetFiles []string
	images      []string

	lifetimeMs                              uint64
	maxSandboxes, maxSnapshots, maxRequests uint16
	keyPercent                              uint8
	patience                                time.Duration
}

// NewCommand returns `a13n-sandbox serve`.
func NewCommand() *cobra.Command {
	f := &flags{lifetimeMs: uint64((24 * time.Hour).Milliseconds())}
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Serve sandboxes to programs, over E2B's API",
		Long:  help,
		Example: `  a13n-sandbox serve
  a13n-sandbox serve --network none --allow-image 'registry.example.com/evals/*' --memory 1GiB
  a13n-sandbox serve --listen 0.0.0.0:3900 --tls-cert cert.pem --tls-key key.pem --keys keys.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A write to a terminal that has closed must fail, and not end the server.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return f.serve(ctx, cmd.OutOrStdout())
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.address, "listen", "127.0.0.1:3900", "listen on this `address`")
	set.StringVar(&f.certificate, "tls-cert", "", "serve HTTPS with the certificates in this `file`")
	set.StringVar(&f.privateKey, "tls-key", "", "the `file` with that certificate's key")
	set.BoolVar(&f.isPrivate, "private-link", false, "serve plain HTTP beyond loopback, since nobody else can read this network")
	set.StringVar(&f.domain, "domain", "", "a sandbox's port is PORT-ID.`NAME` (default localhost, with the server's port)")
	set.StringVar(&f.keys, "keys", "", "take the keys in this `file`: a KEY or NAME=KEY on each line")
	set.StringVar(&f.audit, "audit", "", "keep the audit log in this `file`, or - for stderr (default beside the key)")
	set.StringVar(&f.driver, "driver", "", "use this `driver` (default the first that can run)")
	set.StringVar(&f.runtimeClass, "runtime-class", "", "with --driver kubernetes, run each pod under the RuntimeClass of this `name`, such as kata")
	set.StringVar((*string)(&f.ceiling.Network), "network", "", "let sandboxes reach this `network` at most: public or none (default public, or only the hosts of --allow-host)")
	set.Var((*usertext.List)(&f.ceiling.Hosts), "allow-host", "let sandboxes reach this `host`, and none that is not named")
	set.StringArrayVar(&f.presetFiles, "allow-preset", nil, "offer the preset in this `file` as a template, under the file's name")
	set.Var((*usertext.List)(&f.images), "allow-image", "offer the images whose full name matches this `pattern`, such as 'docker.io/library/*', and none that does not; none offers no image (default any public one)")
	set.Var(quantity.OrNone(quantity.Size(&f.ceiling.MemoryBytes), &f.lifted.Memory), "memory", "give a sandbox this `size` of memory at most, or none for no limit (default 4GiB)")
	set.Var(quantity.Millicores(&f.ceiling.Millicores), "cpus", "give a sandbox this `number` of processors at most (default no limit)")
	set.Var(quantity.OrNone(quantity.Count(&f.ceiling.PIDs), &f.lifted.PIDs), "pids", fmt.Sprintf("give a sandbox this `number` of processes and threads, or none for no limit (default %d)", defaultPIDs))
	set.Var(quantity.Milliseconds(&f.lifetimeMs), "max-lifetime", "delete a sandbox this `time` after it was made, paused or not (default 24h)")
	set.Uint16Var(&f.maxSandboxes, "max-sandboxes", 512, "answer 429 while this `number` of sandboxes exist")
	set.Uint16Var(&f.maxSnapshots, "max-snapshots", 256, "answer 429 while this `number` of snapshots exist")
	set.Uint16Var(&f.maxRequests, "max-requests", 4096, "answer 429 while this `number` of requests are under way")
	set.Uint8Var(&f.keyPercent, "key-share", 0, "let one key have this `percent` of the sandboxes, snapshots, builds and requests (default equal shares)")
	set.DurationVar(&f.patience, "client-timeout", 30*time.Second, "drop a request whose client sends or takes nothing for this `time`")
	return cmd
}

func flagOf(setting sandbox.Setting) string {
	return map[sandbox.Setting]string{
		sandbox.SettingPresets: "--allow-preset", sandbox.SettingImages: "--allow-image", sandbox.SettingPublicNetwork: "--network",
		sandbox.SettingPrivateRanges: sandbox.RangesVariable, sandbox.SettingHosts: "--allow-host",
		sandbox.SettingMemory: "--memory", sandbox.SettingCPUs: "--cpus", sandbox.SettingPIDs: "--pids",
	}[setting]
}

// settle completes the ceiling, but for the default limits, which depend on the driver.
func (f *flags) settle() (err error) {
	c := &f.ceiling
	switch {
	case f.patience <= 0:
		return errors.New("--client-timeout must be more than zero")
	case f.maxRequests < minRequests:
		return fmt.Errorf("--max-requests must be at least %d", minRequests)
	case f.keyPercent > 100:
		return errors.New("--key-share is a percent, up to 100")
	case !slices.Contains([]sandbox.Network{"", sandbox.NetworkPublic, sandbox.NetworkNone}, c.Network):
		return fmt.Errorf("--network is public or none; %s opens private ranges", sandbox.RangesVariable)
	case c.Hosts != nil && c.Network != "":
		return errors.New("the network is either that of --network or limited by --allow-host: choose one")
	case c.Hosts != nil:
		c.Network = sandbox.NetworkListed
	}
	c.Network, c.Home, c.Presets = cmp.Or(c.Network, sandbox.NetworkPublic), sandbox.HomeNone, nil
	for _, host := range c.Hosts {
		if err := netpolicy.CheckHost(host); err != nil {
			return fmt.Errorf("--allow-host: %w", err)
		}
	}
	for _, pattern := range f.images {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--allow-image: %q is a malformed pattern", pattern)
		}
	}
	// The operator's come first, and so can stand in for a built-in one.
	for _, file := range f.presetFiles {
		loaded, err := preset.Load(file)
		if err != nil {
			return fmt.Errorf("--allow-preset: %w", err)
		}
		c.Presets = append(c.Presets, loaded.Ref())
	}
	c.Presets = append(c.Presets, preset.Names()...)
	c.PrivateRanges, err = sandbox.PrivateRanges()
	return err
}

// allowsImage also reports whether a pattern names the image's registry.
func (f *flags) allowsImage(reference string) (isNamed bool, _ error) {
	if f.images == nil {
		return false, nil
	}
	isAllowed := false
	for _, pattern := range f.images {
		if matchesImage(pattern, reference) {
			registry, _, hasPath := strings.Cut(pattern, "/")
			isAllowed, isNamed = true, isNamed || hasPath && strings.ContainsAny(registry, ".:") && !strings.ContainsAny(registry, `*?[\`)
		}
	}
	if !isAllowed {
		return false, &sandbox.ExcessError{What: fmt.Sprintf("the image %.128q", reference), Setting: sandbox.SettingImages}
	}
	return isNamed, nil
}

// matchesImage lets * go past a slash, but not out of a registry's name: *.example.com/* is no match for elsewhere.org/x.example.com/y.
func matchesImage(pattern, reference string) bool {
	matches := func(pattern, text string) bool {
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(text, "/", "\x00")) // settle has checked it
		return matched
	}
	registries, repositories, hasPath := strings.Cut(pattern, "/")
	if !hasPath || registries == "*" {
		return matches(pattern, reference)
	}
	registry, repository, _ := strings.Cut(reference, "/")
	return matches(registries, registry) && matches(repositories, repository)
}

func (f *flags) shareAmong(owners int) quota.Share {
	if f.keyPercent == 0 {
		return quota.Share{Parts: 1, Whole: owners}
	}
	return quota.Share{Parts: int(f.keyPercent), Whole: 100}
}

// options gives each limit that the operator has left open its default, if the driver can enforce that.
func (f *flags) options(driver string, can sandbox.Abilities) fleet.Options {
	c := f.ceiling
	if c.MemoryBytes == 0 && !f.lifted.Memory && can.LimitsMemory {
		c.MemoryBytes = min(defaultMemoryBytes, sandbox.DefaultMemory(can.MemoryBytes))
	}
	if c.PIDs == 0 && !f.lifted.PIDs && can.LimitsPIDs {
		c.PIDs = defaultPIDs
	}
	return fleet.Options{
		Spec: sandbox.Spec{
			Driver: driver, RuntimeClass: f.runtimeClass, MemoryBytes: c.MemoryBytes, Millicores: c.Millicores, PIDs: c.PIDs, Lifted: f.lifted, PrivateRanges: c.PrivateRanges,
		},
		SavesOnlyWorkspace: can.SavesOnlyWorkspace,
		Ceiling:            c, AllowsImage: f.allowsImage, Lifetime: time.Duration(f.lifetimeMs) * time.Millisecond,
		MaxSandboxes: int(f.maxSandboxes), MaxSnapshots: int(f.maxSnapshots),
	}
}
