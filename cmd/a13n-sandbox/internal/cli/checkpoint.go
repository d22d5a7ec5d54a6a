package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/sharedfile"
)

const checkpointHelp = `Save a sandbox's file system, workspace included, and print the checkpoint's tag. Without
a TAG it is the next number. Processes are paused meanwhile, and are not saved.`

func newCheckpointCommand() *cobra.Command {
	var list, asJSON bool
	cmd := &cobra.Command{
		Use:               "checkpoint NAME [TAG]",
		Short:             "Save a sandbox's files, or list what was saved",
		Long:              checkpointHelp,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeName,
		RunE: onSandbox(func(cmd *cobra.Command, found *sandbox.Sandbox, args []string) error {
			switch {
			case list && len(args) == 0:
				return listCheckpoints(cmd, found, asJSON)
			case list || asJSON:
				return errors.New("--json goes with --list, which takes no tag")
			}
			checkpoint, err := found.Checkpoint(cmd.Context(), strings.Join(args, ""), 0)
			if err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), checkpoint.Tag)
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the checkpoints, and make none")
	cmd.Flags().BoolVar(&asJSON, "json", false, "list them as a JSON array")
	return cmd
}

func listCheckpoints(cmd *cobra.Command, found *sandbox.Sandbox, asJSON bool) error {
	checkpoints, err := found.Checkpoints(cmd.Context())
	if err != nil {
		return err
	}
	if lost := found.CheckLost(checkpoints); lost != nil {
		exit.Complain(lost)
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), checkpoints)
	}
	table := [][]string{{"TAG", "CREATED"}}
	for _, checkpoint := range checkpoints {
		table = append(table, []string{checkpoint.Tag, timeCell(checkpoint.Created)})
	}
	return printTable(cmd.OutOrStdout(), table)
}

func newForkCommand() *cobra.Command {
	var consent confirm.Flags
	cmd := &cobra.Command{
		Use:               "fork NAME NEW",
		Short:             "Make a second sandbox with the same files and settings",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeName,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			ctx := cmd.Context()
			original, err := manager.Find(ctx, args[0])
			if err != nil {
				return err
			}
			if err := askForHome(ctx, &consent, manager, args[1], original.Spec); err != nil {
				return err
			}
			twin, err := original.Fork(ctx, args[1])
			if err != nil {
				return err
			}
			return announce(cmd, twin)
		}),
	}
	consent.Register(cmd.Flags())
	return cmd
}

func newExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "export NAME FILE",
		Short:             "Write a sandbox's file system as a tar file, or to stdout if FILE is -",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeName,
		RunE: onSandbox(func(cmd *cobra.Command, found *sandbox.Sandbox, args []string) error {
			switch {
			case args[0] != "-":
				return exportToFile(cmd.Context(), found, args[0])
			case tty.Is(os.Stdout):
				return errors.New("a terminal cannot take a tar stream: name a file, or redirect stdout")
			default:
				out := &watchedWriter{to: sharedfile.Of(os.Stdout)}
				err := found.Export(cmd.Context(), out)
				return cmp.Or(endIfUnread(out.failure), err)
			}
		}),
	}
}

// A watchedWriter keeps its failure, of which a driver's child process knows only a broken pipe.
type watchedWriter struct {
	to      io.Writer
	failure error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	n, err = w.to.Write(p)
	w.failure = cmp.Or(w.failure, err)
	return n, err
}

// exportToFile replaces an earlier export only with a whole one.
func exportToFile(ctx context.Context, found *sandbox.Sandbox, path string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%q is not a regular file: name one, or write - for stdout", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".a13n-export-")
	if err != nil {
		return fmt.Errorf("cannot write beside %q: %w", path, err)
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(found.Export(ctx, draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
