package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
)

// The commands here throw work away, so each shows what will go and asks first.

func newResetCommand() *cobra.Command {
	var (
		consent confirm.Flags
		project project
	)
	cmd := &cobra.Command{
		Use:               "reset NAME [flags]",
		Short:             "Make a sandbox anew from its preset",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeName,
		RunE: onSandbox(func(cmd *cobra.Command, sandbox *box.Sandbox, _ []string) error {
			ctx := cmd.Context()
			if err := errors.Join(project.check(), sandbox.CheckSecrets()); err != nil {
				return err
			}
			what := fmt.Sprintf("The sandbox %q will be made anew from the preset %q. Its processes end and its files are lost, %s included. Its checkpoints stay.",
				sandbox.Name, sandbox.Preset, box.Workspace)
			if err := consent.Ask(ctx, what); err != nil {
				return err
			}
			if err := sandbox.Reset(ctx); err != nil {
				return err
			}
			if err := project.copyInto(ctx, sandbox); err != nil {
				return fmt.Errorf("the sandbox was reset, but: %w", err)
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("Reset %q.", sandbox.Name))
		}),
	}
	consent.Register(cmd.Flags())
	project.register(cmd)
	return cmd
}

func newRollbackCommand() *cobra.Command {
	var consent confirm.Flags
	cmd := &cobra.Command{
		Use:               "rollback NAME TAG",
		Short:             "Return a sandbox's files to a checkpoint",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeCheckpoint,
		RunE: managing(func(cmd *cobra.Command, manager *box.Manager, args []string) error {
			ctx := cmd.Context()
			sandbox, err := manager.Lookup(ctx, args[0])
			if err != nil {
				return err
			}
			if err := sandbox.CheckRollback(); err != nil {
				return err
			}
			checkpoint, err := sandbox.FindCheckpoint(ctx, args[1])
			if err = errors.Join(err, sandbox.CheckSecrets()); err != nil {
				return err
			}
			what := fmt.Sprintf("The sandbox %q will return to the checkpoint %q of %s. Its processes end, and what has changed since is lost. Its checkpoints stay.",
				sandbox.Name, checkpoint.Tag, timeCell(checkpoint.Created))
			if sandbox.Err != nil { // its settings come from a file, since the engine has lost them
				what = fmt.Sprintf("The sandbox %q will be brought back from the checkpoint %q of %s, and will expose:\n  %s",
					sandbox.Name, checkpoint.Tag, timeCell(checkpoint.Created), strings.Join(sandbox.Exposure(), "\n  "))
			}
			if err := consent.Ask(ctx, what); err != nil {
				return err
			}
			if err := sandbox.Rollback(ctx, checkpoint.Tag); err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("Rolled %q back to %q.", sandbox.Name, checkpoint.Tag))
		}),
	}
	consent.Register(cmd.Flags())
	return cmd
}

func newDeleteCommand() *cobra.Command {
	var consent confirm.Flags
	cmd := &cobra.Command{
		Use:   "delete NAME...",
		Short: "Remove sandboxes, with their files and checkpoints",
		Args:  cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return completeName(cmd, nil, typed)
		},
		RunE: managing(func(cmd *cobra.Command, manager *box.Manager, names []string) error {
			var (
				ctx    = cmd.Context()
				doomed []*box.Sandbox
				what   []string
			)
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				sandbox, err := manager.Lookup(ctx, name)
				if err != nil {
					return err
				}
				if err := sandbox.CheckDelete(); err != nil {
					return err
				}
				doomed = append(doomed, sandbox)
				what = append(what, fmt.Sprintf("The sandbox %q will be deleted, with its processes, files and checkpoints.", name))
			}
			if err := consent.Ask(ctx, strings.Join(what, "\n")); err != nil {
				return err
			}
			for _, sandbox := range doomed {
				if err := sandbox.Delete(ctx); err != nil {
					return err
				}
				if err := printLine(cmd.OutOrStdout(), fmt.Sprintf("Deleted %q.", sandbox.Name)); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	consent.Register(cmd.Flags())
	return cmd
}
