package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/internal/sandbox"
)

const createHelp = `Make a sandbox that lasts until it is deleted, which exec, shell, cp, forward and watch reach
by its name. It prints what the sandbox exposes.

It starts from a preset, blank by default, or from any --image: a registry's reference, oci:DIR,
docker-archive:FILE, docker-daemon:NAME, tar:FILE, or host for this machine's own programs.
The native driver needs no container engine. The others use Docker or Podman, a Kubernetes
cluster, Apple's container or WSL: doctor tells which this machine has.

The network reaches public addresses, and not this machine, its neighbours or a cloud's
metadata service. A13N_ENVD_EGRESS_PRIVATE_RANGES opens private ranges, and --network open
all of them. --allow-host and --secret limit it to their hosts; with --secret and
--network public it reaches every public host. allow and deny change it later.

A secret's value stays in the daemon's memory. It is read again from your environment
by the first command after each start.`

func newCreateCommand() *cobra.Command {
	var (
		f       specFlags
		consent confirm.Flags
		project project
	)
	cmd := &cobra.Command{
		Use:   "create NAME [flags]",
		Short: "Make a named sandbox",
		Long:  createHelp,
		Example: `  a13n-sandbox create box --preset python --copy .
  a13n-sandbox create job --image python:3.13 --ttl 2h --label team=search
  a13n-sandbox create agent --preset claude-code --copy . --secret ANTHROPIC_API_KEY:api.anthropic.com`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			ctx, name := cmd.Context(), args[0]
			spec, err := f.spec()
			if err = errors.Join(err, sandbox.CheckName(name), project.check()); err != nil {
				return err
			}
			spec.Project = project.path
			plan, err := manager.Plan(ctx, spec, nil)
			if err != nil {
				return err
			}
			if err := askForHome(ctx, &consent, manager, name, plan.Spec); err != nil {
				return err
			}
			made, err := manager.Create(ctx, name, plan, project.furnish(manager))
			if err != nil {
				return err
			}
			return announce(cmd, made)
		}),
	}
	f.register(cmd)
	consent.Register(cmd.Flags())
	project.register(cmd)
	return cmd
}

// askForHome passes a sandbox that does not mount the home directory.
func askForHome(ctx context.Context, consent *confirm.Flags, manager *sandbox.Manager, name string, spec sandbox.Spec) error {
	if spec.Home == sandbox.HomeNone {
		return nil
	}
	if err := manager.CheckFree(ctx, name, spec.Driver); err != nil {
		return err
	}
	access := "read"
	if spec.Home == sandbox.HomeReadWrite {
		access = "read and change"
	}
	confirm.Warn(spec.HomeWarning())
	return consent.Ask(ctx, fmt.Sprintf("The sandbox %q will be able to %s all of %q.", name, access, spec.HomeDirectory))
}

func announce(cmd *cobra.Command, made *sandbox.Sandbox) error {
	out := cmd.OutOrStdout()
	return printLine(out, fmt.Sprintf("Created %q, which exposes:\n%s", made.Name, describeFacts(out, made.Exposure())))
}

// describeFacts gives each an indented line, in red if it is alarming and out shows colour.
func describeFacts(out io.Writer, facts []sandbox.Fact) string {
	lines := make([]string, len(facts))
	for i, fact := range facts {
		if lines[i] = "  " + printable(fact.String()); fact.Alarming {
			lines[i] = "  " + confirm.Red(out, printable(fact.String()))
		}
	}
	return strings.Join(lines, "\n")
}
