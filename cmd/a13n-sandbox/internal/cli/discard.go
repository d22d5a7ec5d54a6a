package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

// The commands here throw work away, so each shows what will go and asks first.

func newResetCommand() *cobra.Command {
	var (
		consent confirm.Flags
		project project
	)
	cmd := &cobra.Command{
		Use:               "reset NAME [flags]",
		Short:             "Make a sandbox anew from its preset or image",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeName,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			ctx := cmd.Context()
			found, err := manager.Find(ctx, args[0])
			if err = cmp.Or(err, project.check()); err != nil {
				return err
			}
			if err := consent.Ask(ctx, found.ResetWarning()); err != nil {
				return err
			}
			if err := review.Reset(ctx, found, project.path, project.furnish(manager)); err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("Reset %q.", found.Name))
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
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			ctx := cmd.Context()
			found, err := manager.Lookup(ctx, args[0])
			if err != nil {
				return err
			}
			if err := found.CheckRollback(ctx); err != nil {
				return err
			}
			checkpoint, err := found.FindCheckpoint(ctx, args[1])
			if err != nil {
				return err
			}
			what, facts := found.RollbackWarning(checkpoint)
			if facts != nil {
				what += "\n" + describeFacts(io.Discard, facts)
			}
			if err := consent.Ask(ctx, what); err != nil {
				return err
			}
			if err := found.Rollback(ctx, checkpoint.Tag); err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("Rolled %q back to %q.", found.Name, checkpoint.Tag))
		}),
	}
	consent.Register(cmd.Flags())
	return cmd
}

func newDeleteCommand() *cobra.Command {
	var consent confirm.Flags
	cmd := &cobra.Command{
		Use:               "delete NAME...",
		Short:             "Remove sandboxes, with their files and checkpoints",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeNames,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, names []string) error {
			var (
				ctx    = cmd.Context()
				doomed []*sandbox.Sandbox
				what   []string
			)
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				found, err := manager.Lookup(ctx, name)
				if err != nil {
					return err
				}
				if err := found.CheckDelete(); err != nil {
					return err
				}
				doomed = append(doomed, found)
				what = append(what, found.DeleteWarning())
			}
			if err := consent.Ask(ctx, strings.Join(what, "\n")); err != nil {
				return err
			}
			for _, found := range doomed {
				if err := found.Delete(ctx); err != nil {
					return err
				}
				if err := printLine(cmd.OutOrStdout(), fmt.Sprintf("Deleted %q.", found.Name)); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	consent.Register(cmd.Flags())
	return cmd
}
