package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const applyHelp = `Merge a sandbox's changes into the project that it was copied from, with whatever you have
done there since. Without NAME it is this project's latest sandbox. A second apply takes only
what is new.

On a conflict it names the files, changes nothing and exits with 1. Files that your own ignore
rules match stay behind. Files that tools run unasked, such as hooks, and links that leave the
project are held back, unless you name each by its exact path.`

// conflictCode is the exit code for conflicts, with markers or without.
const conflictCode = 1

type applyFlags struct {
	branch                  string
	markers, revert, asJSON bool
}

func newApplyCommand() *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply [NAME] [flags] [-- PATH...]",
		Short: "Merge a sandbox's changes into your project",
		Long:  applyHelp,
		Example: `  a13n-sandbox apply
  a13n-sandbox apply -- src/ .vscode/settings.json
  a13n-sandbox apply job --branch fix
  a13n-sandbox apply --revert`,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.revert && cmd.ArgsLenAtDash() >= 0 && cmd.ArgsLenAtDash() < len(args):
				return errors.New("--revert takes back a whole apply, and so takes no paths")
			case f.revert && len(args) == 0:
				return managing(f.revertLast)(cmd, args)
			case f.revert:
				return onReview(f.revertNamed)(cmd, args)
			case cmd.Flags().Changed("branch"):
				return onReview(f.makeBranch)(cmd, args)
			default:
				return onReview(f.apply)(cmd, args)
			}
		},
	}
	cmd.Flags().StringVar(&f.branch, "branch", "", "make a branch of this `name` from the sandbox's commits and uncommitted work, and touch no file")
	cmd.Flags().BoolVar(&f.markers, "markers", false, "apply in spite of conflicts, and write both versions of a text between markers")
	cmd.Flags().BoolVar(&f.revert, "revert", false, "take back the last apply to this project, or the last from NAME")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print a JSON object")
	cmd.MarkFlagsMutuallyExclusive("branch", "markers", "revert")
	return cmd
}

func (f *applyFlags) apply(cmd *cobra.Command, r *review.Review, selection review.Selection) error {
	out := cmd.OutOrStdout()
	applied, err := r.Apply(cmd.Context(), review.ApplyOptions{Selection: selection, Markers: f.markers})
	if _, isConflict := errors.AsType[*review.ConflictError](err); isConflict && !f.asJSON {
		return &exit.Error{Code: conflictCode, Cause: fmt.Errorf("%w\nWrite both versions with --markers, or apply other files with -- PATH", err)}
	} else if err != nil && !isConflict {
		return err
	}
	if f.asJSON {
		err = printReviewJSON(out, applied)
	} else {
		err = printApplied(out, applied)
	}
	if err == nil && applied.Conflicts != nil {
		return &exit.Error{Code: conflictCode}
	}
	return err
}

func printApplied(out io.Writer, applied review.Applied) error {
	summary := "Nothing to apply."
	if len(applied.Files) > 0 {
		summary = fmt.Sprintf("Applied %s to %s. To take that back: a13n-sandbox apply --revert", review.Count(len(applied.Files), "file"), quote.Words(applied.Project))
	}
	err := printLine(out, listFiles(applied.Files)+summary)
	notes := append(applied.Notes(), describeHeld(applied.Held)...)
	if applied.KeepsUndone {
		notes = append(notes, "your project keeps what was applied from steps that have been undone since: apply --revert takes back an apply")
	}
	var marked, left string
	for _, c := range applied.Conflicts {
		if c.Marked {
			marked += "\n  " + c.String()
		} else {
			left += "\n  " + c.String()
		}
	}
	if marked != "" {
		notes = append(notes, "written with conflict markers, for you to resolve:"+marked)
	}
	if left != "" {
		notes = append(notes, "left as they were, since markers cannot show these conflicts:"+left)
	}
	printNotes(notes)
	return err
}

func listFiles(files []review.File) string {
	var text strings.Builder
	for _, f := range files {
		text.WriteString("  " + fileCell(f) + "\n")
	}
	return text.String()
}

// describeHeld returns one note, or none.
func describeHeld(held []review.Held) []string {
	if held == nil {
		return nil
	}
	const most = 50
	note, remedy := "held back:", ""
	for i, h := range held {
		if i < most {
			note += "\n  " + quote.Words(h.Path) + ": " + h.Hold.Describe()
		}
		if h.Hold != review.InGitDirectory {
			remedy = "\nRead one with diff -- PATH. To take it, name its exact path after --"
		}
	}
	if len(held) > most {
		note += fmt.Sprintf("\n  and %d more", len(held)-most)
	}
	return []string{note + remedy}
}

func (f *applyFlags) makeBranch(cmd *cobra.Command, r *review.Review, selection review.Selection) error {
	made, err := r.Branch(cmd.Context(), f.branch, selection)
	if err != nil {
		return err
	} else if f.asJSON {
		return printReviewJSON(cmd.OutOrStdout(), made)
	}
	defer printNotes(append(made.Notes(), describeHeld(made.Held)...))
	summary := fmt.Sprintf("Made the branch %s, with %s of the sandbox's", quote.Words(made.Branch), review.Count(made.Commits, "commit"))
	switch {
	case made.Commit == "":
		summary = "Nothing to apply, so no branch was made"
	case made.Uncommitted && made.Commits == 0:
		summary = fmt.Sprintf("Made the branch %s, with the sandbox's uncommitted work as one commit", quote.Words(made.Branch))
	case made.Uncommitted:
		summary += ", and its uncommitted work as one more"
	}
	return printLine(cmd.OutOrStdout(), summary+".")
}

func (f *applyFlags) revertLast(cmd *cobra.Command, _ *sandbox.Manager, _ []string) error {
	here, err := currentDirectory()
	if err != nil {
		return err
	}
	reverted, err := review.RevertLast(cmd.Context(), here)
	return f.printReverted(cmd.OutOrStdout(), reverted, err)
}

func (f *applyFlags) revertNamed(cmd *cobra.Command, r *review.Review, _ review.Selection) error {
	reverted, err := r.Revert(cmd.Context())
	return f.printReverted(cmd.OutOrStdout(), reverted, err)
}

// printReverted takes the revert's error too.
func (f *applyFlags) printReverted(out io.Writer, reverted review.Reverted, err error) error {
	if _, isConflict := errors.AsType[*review.ConflictError](err); isConflict {
		return &exit.Error{Code: conflictCode, Cause: fmt.Errorf("%w\nYou have changed them since the apply, and a revert would lose that", err)}
	} else if err != nil {
		return err
	} else if f.asJSON {
		return printReviewJSON(out, reverted)
	}
	return printLine(out, fmt.Sprintf("%sTook back the apply from %q of %s.", listFiles(reverted.Files), reverted.Sandbox, timeCell(reverted.Time)))
}
