package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/steplog"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const undoHelp = `Return a sandbox's files to the step before, or to any step that log lists. Without NAME it is
this project's latest sandbox. Nothing is lost: redo reverses an undo.

Processes hold still meanwhile and then go on, and an agent keeps its conversation. If one has a
file to be restored open for writing, undo names it and changes nothing.

Right after a rollback it takes that back, in any sandbox, and ends every process as rollback does.`

const killUsage = "end the processes that stand in the way"

func newUndoCommand() *cobra.Command {
	var (
		to   uint64
		kill bool
	)
	cmd := &cobra.Command{
		Use:   "undo [NAME] [flags]",
		Short: "Take back a sandbox's last step",
		Long:  undoHelp,
		Example: `  a13n-sandbox undo
  a13n-sandbox undo job --to 3`,
		ValidArgsFunction: completeName,
		RunE: onSteps(func(cmd *cobra.Command, found *sandbox.Sandbox) error {
			options := sandbox.UndoOptions{Kill: kill}
			if cmd.Flags().Changed("to") {
				options.To = &to
			}
			move, err := found.Undo(cmd.Context(), options)
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case move.OfRollback:
				return printLine(out, fmt.Sprintf("Took back the rollback of %q. Its processes have ended.", found.Name))
			case options.To != nil:
				return printMove(out, "Returned to", move.To, move)
			default:
				return printMove(out, "Undid", move.From, move)
			}
		}),
	}
	cmd.Flags().Uint64Var(&to, "to", 0, "return to the files as the step of this `number` left them")
	cmd.Flags().BoolVar(&kill, "kill", false, killUsage)
	return cmd
}

func newRedoCommand() *cobra.Command {
	var kill bool
	cmd := &cobra.Command{
		Use:               "redo [NAME] [flags]",
		Short:             "Reverse the last undo",
		ValidArgsFunction: completeName,
		RunE: onSteps(func(cmd *cobra.Command, found *sandbox.Sandbox) error {
			move, err := found.Redo(cmd.Context(), kill)
			if err != nil {
				return err
			} else if move.OfRollback {
				return printLine(cmd.OutOrStdout(), fmt.Sprintf("Rolled %q back again. Its processes have ended.", found.Name))
			}
			return printMove(cmd.OutOrStdout(), "Returned to", move.To, move)
		}),
	}
	cmd.Flags().BoolVar(&kill, "kill", false, killUsage)
	return cmd
}

// onSteps runs work on the sandbox that onProject finds, and adds a remedy to its error.
func onSteps(work func(*cobra.Command, *sandbox.Sandbox) error) runner {
	run := onProject(func(cmd *cobra.Command, found *sandbox.Sandbox, rest []string) error {
		if len(rest) > 0 {
			return fmt.Errorf("%s takes no path, so not %q: it goes by whole steps", cmd.Name(), rest[0])
		}
		err := work(cmd, found)
		if _, isBusy := errors.AsType[*sandbox.BusyError](err); isBusy {
			return fmt.Errorf("%w\nEnd them first, or add --kill", err)
		} else if errors.Is(err, sandbox.ErrNoSteps) && !found.KeepsSteps {
			return fmt.Errorf("%w\nOne that run or create --copy makes does. This one has checkpoint and rollback", err)
		}
		return err
	})
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if errors.Is(err, sandbox.ErrNotFound) && len(args) == 1 && strings.Trim(args[0], "0123456789") == "" {
			return fmt.Errorf("%w\nTo return to the step of that number, write undo --to %s", err, args[0])
		}
		return err
	}
}

func printMove(out io.Writer, verb string, step sandbox.StepInfo, move sandbox.Move) error {
	var lines, notes []string
	for _, killed := range move.Killed {
		lines = append(lines, fmt.Sprintf("Ended %s (process %d), which had %s open.", quote.Words(killed.Program), killed.PID, quote.Words(killed.Path)))
	}
	lines = append(lines, fmt.Sprintf("%s step %d: %s", verb, step.Number, steplog.Label(step)))
	lines = append(lines, fmt.Sprintf("%s restored. The sandbox is at step %d.", review.Count(int(move.Restored), "file"), move.To.Number))
	for _, path := range move.TooLarge {
		notes = append(notes, quote.Words(path)+" stays as it is: it was too large for the history to keep")
	}
	defer printNotes(notes)
	return printLine(out, strings.Join(lines, "\n"))
}
