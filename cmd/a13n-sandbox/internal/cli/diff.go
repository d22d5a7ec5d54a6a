package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const diffHelp = `Show how a sandbox's workspace differs from the project that was copied in, less what has
been applied since. Without NAME it is this project's latest sandbox.

The comparison is made outside the sandbox, whatever has become of its Git. Files that your own
ignore rules match are left out. Into a pipe or a file it prints a patch that git apply takes.`

func newDiffCommand() *cobra.Command {
	var (
		step           uint64
		asStat, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "diff [NAME] [flags] [-- PATH...]",
		Short: "Show what has changed in a sandbox's workspace",
		Long:  diffHelp,
		Example: `  a13n-sandbox diff --stat
  a13n-sandbox diff --step 3
  a13n-sandbox diff job -- src/ > src.patch`,
		ValidArgsFunction: completeName,
		RunE: onReview(func(cmd *cobra.Command, r *review.Review, selection review.Selection) error {
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			if cmd.Flags().Changed("step") {
				selection.Step = &step
			}
			if !asStat && !asJSON {
				return printPatch(ctx, out, r, selection)
			}
			compare := r.Diff
			if asStat {
				compare = r.Stat
			}
			stat, err := compare(ctx, selection)
			if err != nil {
				return err
			} else if asJSON {
				return printReviewJSON(out, stat)
			}
			defer printNotes(stat.Notes())
			return printStat(out, stat)
		}),
	}
	cmd.Flags().Uint64Var(&step, "step", 0, "show only what the step of this `number` changed")
	cmd.Flags().BoolVar(&asStat, "stat", false, "list the files, with how many lines changed in each")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object, which has the lines too unless with --stat")
	return cmd
}

// onReview runs work on the sandbox that onProject finds, with the paths after --.
func onReview(work func(*cobra.Command, *review.Review, review.Selection) error) runner {
	return onProject(func(cmd *cobra.Command, found *sandbox.Sandbox, paths []string) error {
		connection, err := found.Connect(cmd.Context(), sandbox.Use{})
		if err != nil {
			return err
		}
		defer connection.Close()
		here, _ := currentDirectory() // paths then start at the project's top
		err = work(cmd, review.Of(found, connection.Session), review.Selection{Paths: paths, From: here, ByUser: true})
		if errors.Is(err, review.ErrNoBase) {
			return fmt.Errorf("%w\nMake a sandbox with run or create --copy, or take this one's files out with cp", err)
		}
		return err
	})
}

func printReviewJSON[T review.Stat | review.Applied | review.Branched | review.Reverted](out io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return printLine(out, escapeControls(text))
}

func roleColour(role review.Role) string {
	return [...]string{review.RolePlain: "", review.RoleHeader: "\x1b[1m", review.RoleHunk: "\x1b[36m", review.RoleAdded: "\x1b[32m", review.RoleRemoved: "\x1b[31m"}[role]
}

func paint(role review.Role, text string, coloured bool) string {
	if !coloured || role == review.RolePlain || text == "" {
		return text
	}
	return roleColour(role) + text + "\x1b[0m"
}

func printPatch(ctx context.Context, out io.Writer, r *review.Review, selection review.Selection) error {
	screen, coloured := newPager(out), confirm.WantsColour(out)
	buffered := bufio.NewWriter(screen)
	left, err := r.Patch(ctx, selection, review.PatchOptions{Binary: !screen.isTerminal, Line: func(role review.Role, line string) error {
		if screen.isTerminal {
			line = paint(role, quote.Visible(line), coloured)
		}
		_, _ = buffered.WriteString(line) // the next write fails too
		return buffered.WriteByte('\n')
	}})
	if err = screen.finish(cmp.Or(err, buffered.Flush())); err == nil {
		printNotes(left.Notes())
	}
	return endIfUnread(err)
}

// fileCell has a letter for the status, as Git's.
func fileCell(f review.File) string {
	cell := strings.ToUpper(string(f.Status[:1])) + " "
	if f.From != "" {
		cell += quote.Words(f.From) + " -> "
	}
	return cell + quote.Words(f.Path)
}

// printStat lists the files, and ends with their sum.
func printStat(out io.Writer, stat review.Stat) error {
	const widest = 60
	width, coloured := 0, confirm.WantsColour(out)
	for _, f := range stat.Files {
		width = max(width, min(utf8.RuneCountInString(fileCell(f.File)), widest))
	}
	var text strings.Builder
	for _, f := range stat.Files {
		var facts []string
		if f.Added > 0 {
			facts = append(facts, paint(review.RoleAdded, "+"+strconv.Itoa(f.Added), coloured))
		}
		if f.Removed > 0 {
			facts = append(facts, paint(review.RoleRemoved, "-"+strconv.Itoa(f.Removed), coloured))
		}
		if f.Binary {
			facts = append(facts, "binary")
		}
		if f.OldMode != "" && f.NewMode != "" && f.OldMode != f.NewMode {
			facts = append(facts, "mode "+f.NewMode)
		}
		if f.Held != "" {
			facts = append(facts, confirm.Red(out, "(held back: "+f.Held.Describe()+")"))
		}
		text.WriteString(strings.TrimRight(fmt.Sprintf("  %-*s  %s", width, fileCell(f.File), strings.Join(facts, " ")), " ") + "\n")
	}
	return printLine(out, text.String()+stat.Summary())
}
