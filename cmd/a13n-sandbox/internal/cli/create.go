package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/a13n-sandbox/internal/preset"
	"a13n-sandbox/cmd/a13n-sandbox/internal/quantity"
)

const createHelp = `Make a sandbox that lasts until it is deleted: a container under Docker or Podman, which
exec, shell, cp, forward and watch reach by its name. It prints what the sandbox exposes.

The network reaches public addresses, and not this machine, its neighbours or a cloud's
metadata service. A13N_ENVD_EGRESS_PRIVATE_RANGES opens private ranges, and --network open
all of them. --allow-host and --secret limit it to their hosts; with --secret and
--network public it reaches every public host.

A secret's value stays in the daemon's memory. It is read again from your environment
whenever the sandbox starts anew.`

func newCreateCommand() *cobra.Command {
	var (
		spec    box.Spec
		egress  egressflags.Flags
		consent confirm.Flags
		project project
	)
	cmd := &cobra.Command{
		Use:   "create NAME [flags]",
		Short: "Make a named sandbox",
		Long:  createHelp,
		Example: `  a13n-sandbox create box --preset python --copy .
  a13n-sandbox create agent --preset claude-code --copy . --secret ANTHROPIC_API_KEY:api.anthropic.com`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: managing(func(cmd *cobra.Command, manager *box.Manager, args []string) error {
			ctx, name := cmd.Context(), args[0]
			spec, err := settle(spec, &egress)
			if err = errors.Join(err, project.check()); err != nil {
				return err
			}
			if err := askForHome(ctx, &consent, manager, name, spec); err != nil {
				return err
			}
			made, err := manager.Create(ctx, name, spec)
			if err != nil {
				return err
			}
			if err := project.copyInto(ctx, made); err != nil {
				return errors.Join(err, made.Delete(context.WithoutCancel(ctx)))
			}
			return announce(cmd, made)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Preset, "preset", "blank", "install the tools of this `preset`: "+strings.Join(preset.Names(), ", ")+", or a file")
	flags.StringVar((*string)(&spec.Home), "home-mount", string(box.HomeNone), "mount your home directory at "+box.HomePath+": `none`, ro or rw")
	flags.StringVar((*string)(&spec.Network), "network", "", "`public`, open or none (default public)")
	flags.Var(quantity.OrNone(quantity.Size(&spec.MemoryBytes), &spec.Lifted.Memory), "memory", "limit memory to this `size`, such as 2g, or none (default three quarters of the machine's)")
	flags.Var(quantity.Millicores(&spec.Millicores), "cpus", "limit CPU use to this `number` of cores")
	flags.Var(quantity.OrNone(quantity.Count(&spec.PIDs), &spec.Lifted.PIDs), "pids", fmt.Sprintf("limit processes and threads to this `number`, or none (default %d)", box.DefaultPIDs))
	egress.Register(cmd)
	consent.Register(flags)
	project.register(cmd)
	for flag, complete := range map[string]cobra.CompletionFunc{
		"preset":     cobra.FixedCompletions(preset.Names(), cobra.ShellCompDirectiveDefault),
		"home-mount": cobra.FixedCompletions([]string{"none", "ro", "rw"}, cobra.ShellCompDirectiveNoFileComp),
		"network":    cobra.FixedCompletions([]string{"public", "open", "none"}, cobra.ShellCompDirectiveNoFileComp),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that is not there
	}
	return cmd
}

func settle(spec box.Spec, egress *egressflags.Flags) (box.Spec, error) {
	request, err := egress.Request()
	if err != nil {
		return spec, err
	}
	if request != nil {
		spec.AllowHosts, spec.Secrets = request.Hosts, request.Secrets
	}
	if spec.PrivateRanges, err = box.PrivateRanges(); err != nil {
		return spec, err
	}
	return spec.Settle()
}

// askForHome passes a sandbox that does not mount the home directory.
func askForHome(ctx context.Context, consent *confirm.Flags, manager *box.Manager, name string, spec box.Spec) error {
	if spec.Home == box.HomeNone {
		return nil
	}
	if err := manager.CheckFree(ctx, name); err != nil {
		return err
	}
	warning, access := "Your SSH keys and cloud tokens become readable by whatever runs in this sandbox.", "read"
	if spec.Home == box.HomeReadWrite {
		warning, access = warning+" It can also change the files that your shell runs.", "read and change"
	}
	confirm.Warn(warning)
	return consent.Ask(ctx, fmt.Sprintf("The sandbox %q will be able to %s all of %q.", name, access, spec.HomeDirectory))
}

func announce(cmd *cobra.Command, made *box.Sandbox) error {
	lines := []string{fmt.Sprintf("Created %q, which exposes:", made.Name)}
	for _, line := range made.Exposure() {
		if line = printable(line); made.IsOpen() && strings.HasPrefix(line, "network:") {
			line = confirm.Red(cmd.OutOrStdout(), line)
		}
		lines = append(lines, "  "+line)
	}
	return printLine(cmd.OutOrStdout(), strings.Join(lines, "\n"))
}
