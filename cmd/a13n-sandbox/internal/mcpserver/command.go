package mcpserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const help = `Serve sandboxes to an agent, over the Model Context Protocol on stdin and stdout.

The flags are the most that the agent can ask for. With none it has every tool but apply,
the built-in presets, the sandboxes that were made through MCP, the untrusted
route and the current folder. It has no network, no secret and no home directory;
nor any folder, if the current one is or holds the home directory, or is /tmp.

A flag is your consent. Only Windows Sandbox also asks, through a client that can.`

const minKeepBytes = 1 << 20

type flags struct {
	policy
	allowTools, denyTools []string
	readOnly, allowApply  bool
	offers                []hostfs.Offer
	noFolder              bool
	bindings, presetFiles []string
	settings
}

// NewCommand returns `a13n-sandbox mcp`.
func NewCommand() *cobra.Command {
	f := &flags{policy: policy{system: runtime.GOOS}, settings: settings{keepBytes: 64 << 20, maxCopyBytes: 1 << 30}}
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Serve sandboxes to an agent, over MCP",
		Long:  help,
		Example: `  a13n-sandbox mcp
  a13n-sandbox mcp --allow-host pypi.org,files.pythonhosted.org --memory 2GiB
  a13n-sandbox mcp --read-only-folder . --folder ./results --deny-tool sandbox_delete`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.Var((*usertext.List)(&f.allowTools), "allow-tool", "offer this `tool`, and none that is not named")
	set.Var((*usertext.List)(&f.denyTools), "deny-tool", "do not offer this `tool`")
	set.BoolVar(&f.readOnly, "read-only", false, "offer only the tools that change nothing")
	set.BoolVar(&f.allowApply, "allow-apply", false, "offer "+applyTool+", which merges a sandbox's changes into a writable folder, deletions included")
	set.Func("folder", "let the agent read and write this `directory`, in place of the current one", f.offer(true))
	set.Func("read-only-folder", "let the agent read this `directory`, in place of the current one", f.offer(false))
	set.BoolVar(&f.noFolder, "no-folder", false, "offer no folder of this machine")
	set.StringArrayVar(&f.include, "include", nil, "let the agent have the credentials at this `path` of a folder, such as .env")
	set.StringVar((*string)(&f.Home), "allow-home-mount", string(sandbox.HomeNone), "let the agent mount your home directory, in this `mode` at most: none, ro or rw")
	set.Func("allow-network", "let the agent ask for this `network`: public, or open, which reaches this machine and its neighbours too", f.allowNetwork)
	set.Lookup("allow-network").NoOptDefVal = string(sandbox.NetworkPublic)
	set.Var((*usertext.List)(&f.Hosts), "allow-host", "let the agent ask for this `host`: name, *.name or address, with an optional :port, or a set such as @npm")
	set.Var((*usertext.List)(&f.askable), "allow-question", "let the agent put the question to you for this `host` too: name or *.name, or * for any")
	set.StringArrayVar(&f.bindings, "secret", nil, "`NAME:HOST[,HOST]` lets the agent have your variable NAME sent to those hosts; it never sees the value")
	set.StringArrayVar(&f.presetFiles, "allow-preset", nil, "let the agent use the preset in this `file`")
	set.StringArrayVar(&f.Images, "allow-image", nil, "let the agent use the image with this `reference`")
	set.Var((*usertext.List)(&f.routes), "allow-route", "let the agent require this `property`, whose route no other flag contains")
	set.StringArrayVar(&f.sandboxes, "allow-sandbox", nil, "let the agent use your sandbox of this `name`, whatever it exposes")
	set.Var(quantity.OrNone(quantity.Size(&f.MemoryBytes), &f.lifted.Memory), "memory", "give no sandbox more than this `size` of memory, such as 2GiB, or none (default three quarters of the machine's)")
	set.Var(quantity.Millicores(&f.Millicores), "cpus", "give no sandbox more than this `number` of processors")
	set.Var(quantity.OrNone(quantity.Count(&f.PIDs), &f.lifted.PIDs), "pids", fmt.Sprintf("give no sandbox more than this `number` of processes and threads, or none (default %d)", sandbox.DefaultPIDs))
	set.UintVar(&f.maxSandboxes, "max-sandboxes", 16, "make no sandbox while this `number` that were made through MCP exist")
	set.Var(quantity.Size(&f.keepBytes), "keep-output", "keep this `size` of each stream of a command, half from its start and half from its end (default 64MiB)")
	set.Var(quantity.Size(&f.maxCopyBytes), "max-copy", "let one copy out of a sandbox write this `size` at most (default 1GiB)")
	set.DurationVar(&f.maxWait, "max-wait", 50*time.Second, "answer every call within this `time`, with a job if its work is not done")
	return cmd
}

// offer keeps the folders of two flags in one order.
func (f *flags) offer(writable bool) func(string) error {
	return func(path string) error {
		f.offers = append(f.offers, hostfs.Offer{Path: path, Writable: writable})
		return nil
	}
}

func (f *flags) run(cmd *cobra.Command, _ []string) error {
	if f.keepBytes < minKeepBytes {
		return fmt.Errorf("--keep-output must be at least %s", quantity.FormatSize(minKeepBytes))
	}
	if f.maxWait <= 0 {
		return errors.New("--max-wait must be more than zero")
	}
	offered, err := f.chooseTools()
	if err != nil {
		return err
	}
	if f.folders, err = f.openFolders(); err != nil {
		return err
	}
	defer f.folders.Close()
	if err := cmp.Or(f.settleNetwork(), f.settlePresets(), f.settleImages(), f.settleRoutes(), f.settleSandboxes(), f.guard()); err != nil {
		return err
	}
	// A write to a client that has left must fail, and not end the server before its commands.
	// Were SIGPIPE ignored instead, children would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return serve(ctx, cmd.Root().Version, &f.policy, offered, f.settings)
}

func (f *flags) chooseTools() ([]tool, error) {
	var names []string
	for _, t := range tools() {
		names = append(names, t.name)
	}
	for _, name := range slices.Concat(f.allowTools, f.denyTools) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("%q is no tool: there are %q", name, names)
		}
	}
	if slices.Contains(f.allowTools, applyTool) && !f.allowApply {
		return nil, fmt.Errorf("--allow-tool %s takes --allow-apply too", applyTool)
	}
	offered := slices.DeleteFunc(tools(), func(t tool) bool {
		return t.name == applyTool && !f.allowApply ||
			f.allowTools != nil && !slices.Contains(f.allowTools, t.name) || slices.Contains(f.denyTools, t.name) || f.readOnly && t.effect&reads == 0
	})
	if len(offered) == 0 {
		return nil, errors.New("the flags leave no tool to offer")
	}
	return offered, nil
}

func (f *flags) openFolders() (hostfs.Folders, error) {
	switch named := f.offers != nil; {
	case named && f.noFolder:
		return nil, errors.New("--no-folder excludes --folder and --read-only-folder")
	case named, f.noFolder:
		return hostfs.Open(f.offers...)
	}
	current, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("find the current folder: %w", err)
	}
	if why := hostfs.WhyNoDefault(current); why != "" {
		exit.Complain(fmt.Errorf("%q is not offered, since %s: name a folder with --folder", current, why))
		return nil, nil
	}
	return hostfs.Open(hostfs.Offer{Path: current, Writable: true})
}

func (f *flags) settleNetwork() error {
	for _, flag := range f.bindings {
		secret, err := netpolicy.ParseBinding(flag)
		if err != nil {
			return err
		}
		if _, err := f.Secret(secret.Name); err == nil {
			return fmt.Errorf("--secret %s is given twice: list its hosts in one flag, with commas", secret.Name)
		}
		f.Secrets, f.Hosts = append(f.Secrets, secret), append(f.Hosts, secret.Hosts...)
	}
	for _, host := range f.Hosts {
		if err := cmp.Or(netpolicy.CheckNotLoopback(host), netpolicy.CheckHost(host)); err != nil {
			return err
		}
	}
	for _, host := range f.askable {
		if err := netpolicy.CheckHost(host); err != nil && host != anyHost {
			return fmt.Errorf("--allow-question: %w", err)
		} else if netpolicy.IsSet(host) || strings.Contains(host, ":") {
			return fmt.Errorf("--allow-question takes name or *.name, and not %q: a yes is for all of a host", host)
		}
	}
	f.Hosts = slices.Compact(slices.Sorted(slices.Values(f.Hosts)))
	_, err := (&netpolicy.Request{Secrets: f.Secrets}).Policy()
	return err
}

func (f *flags) settlePresets() error {
	f.Presets = preset.Names()
	for _, file := range f.presetFiles {
		loaded, err := f.loadPreset(file)
		if err != nil {
			return fmt.Errorf("--allow-preset: %w", err)
		}
		if !slices.Contains(f.Presets, loaded.Ref()) {
			f.Presets = append(f.Presets, loaded.Ref())
		}
	}
	return nil
}

func (f *flags) settleImages() (err error) {
	for i, reference := range f.Images {
		if f.Images[i], err = images.Settle(reference); err == nil {
			err = f.vetImage(f.Images[i])
		}
		if err != nil {
			return fmt.Errorf("--allow-image: %w", err)
		}
	}
	return nil
}

func (f *flags) settleRoutes() error {
	for _, property := range f.routes {
		if !slices.Contains(route.Properties(), property) {
			return fmt.Errorf("--allow-route: %q is none of %q", property, route.Properties())
		}
	}
	f.routes = append(f.routes, route.Untrusted)
	return nil
}

func (f *flags) settleSandboxes() error {
	for _, name := range f.sandboxes {
		if err := sandbox.CheckName(name); err != nil {
			return fmt.Errorf("--allow-sandbox: %w", err)
		}
	}
	most, err := sandbox.Spec{Home: f.Home, MemoryBytes: f.MemoryBytes, PIDs: f.PIDs}.Settle()
	if err != nil {
		return err
	}
	f.HomeDirectory = most.HomeDirectory
	f.settleDefaults()
	f.PrivateRanges, err = sandbox.PrivateRanges()
	return err
}
