package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
)

const compareHelp = `Run a command in each attempt of run --attempts, or in each sandbox that is named, and show
the results and the size of each change side by side.

The command runs in a fork that is then deleted, so what it writes is no part of the attempt.
Its output goes to stderr. The exit code is 0 if each could be compared, whatever the command did.`

func newCompareCommand() *cobra.Command {
	var (
		asJSON  bool
		command run.Command
	)
	cmd := &cobra.Command{
		Use:   "compare [NAME...] [flags] [-- CMD [ARG...]]",
		Short: "Run a command in each attempt, and compare them",
		Long:  compareHelp,
		Example: `  a13n-sandbox compare -- make test
  a13n-sandbox compare with-claude with-codex --json -- npm test`,
		ValidArgsFunction: completeNames,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			ctx := cmd.Context()
			names, argv := splitAtDash(cmd, args)
			if err := command.Check(); err != nil {
				return err
			}
			here, err := currentDirectory()
			if err != nil {
				return err
			}
			boxes, err := namedOrAttempts(ctx, manager, names, here)
			if err != nil {
				return err
			}
			variables, _ := command.Environment() // it has been checked
			var (
				rows     []comparison
				failures error
			)
			for _, box := range boxes {
				output := run.NewLabelled(os.Stderr, box.Name)
				trial := task.Trial{Argv: argv, Variables: variables, Timeout: command.Timeout, Output: output}
				if name, isWithin := subpath.Name(box.Project, here); isWithin && box.Project != "" {
					trial.Directory = name
				}
				assessed, err := task.Assess(ctx, box, trial)
				if err := cmp.Or(output.Close(), context.Cause(ctx)); err != nil {
					return err
				}
				row := newComparison(box.Name, assessed, err)
				if rows = append(rows, row); row.ExitCode == nil && err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", box.Name, err))
				} else if err != nil {
					tell("%s: %s", box.Name, row.Error)
				}
			}
			if asJSON {
				return cmp.Or(printJSON(cmd.OutOrStdout(), rows), failures)
			}
			return cmp.Or(printComparisons(cmd.OutOrStdout(), rows), failures)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().DurationVar(&command.Timeout, "timeout", 0, "kill each run of the command after this long, such as 90s or 10m")
	command.RegisterEnv(cmd.Flags())
	return cmd
}

func namedOrAttempts(ctx context.Context, manager *sandbox.Manager, names []string, here string) (boxes []*sandbox.Sandbox, err error) {
	for _, name := range names {
		box, err := manager.Find(ctx, name)
		if err != nil {
			return nil, err
		}
		boxes = append(boxes, box)
	}
	if boxes == nil {
		if boxes, err = task.LatestAttempts(ctx, manager, here); err == nil && boxes == nil {
			err = errors.New("this project has no attempts: make some with run --attempts 3, or name the sandboxes to compare")
		}
	}
	return boxes, err
}

// A comparison is a row of compare --json.
type comparison struct {
	Name string `json:"name"`
	// ExitCode is nil if no command was run.
	ExitCode     *int    `json:"exit_code,omitempty"`
	Seconds      float64 `json:"seconds,omitempty"`
	Files        int     `json:"files"`
	Added        int     `json:"added"`
	Removed      int     `json:"removed"`
	StillRunning bool    `json:"still_running,omitempty"`
	Error        string  `json:"error,omitempty"`

	result string
}

func newComparison(name string, a task.Assessment, err error) comparison {
	c := comparison{
		Name: name, Seconds: a.Duration.Round(time.Millisecond).Seconds(), Files: len(a.Stat.Files), Added: a.Stat.Added, Removed: a.Stat.Removed,
		StillRunning: a.IsUnfinished, result: "-",
	}
	if a.Ended != nil {
		c.ExitCode, c.result = new(exitCodeOf(a.Ended)), run.DescribeEnding(a.Ended)
	}
	if a.Duration > 0 {
		c.result += fmt.Sprintf(" (%.1f s)", c.Seconds)
	}
	// An attempt may have removed the program, which is a result like any other.
	if refused, ok := errors.AsType[*task.StartError](err); ok && refused.IsProgramsFault() {
		c.ExitCode, c.Error, c.result = new(exit.NotFound), wire.AsError(refused.Cause).GetMessage(), "cannot be run"
	} else if err != nil {
		c.Error, c.result = err.Error(), "error"
	}
	return c
}

func printComparisons(out io.Writer, rows []comparison) error {
	table := [][]string{{"NAME", "RESULT", "FILES", "LINES"}}
	for _, c := range rows {
		lines := fmt.Sprintf("+%d -%d", c.Added, c.Removed)
		if c.StillRunning {
			lines += " so far: it still runs"
		}
		table = append(table, []string{c.Name, c.result, fmt.Sprint(c.Files), lines})
	}
	return printTable(out, table)
}
