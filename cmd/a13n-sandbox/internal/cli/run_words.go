package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// introduce says where the program is about to run, and what that exposes.
func introduce(t *task.Task) {
	if t.IsNew {
		tell("made %q, with a copy of %s", t.Sandbox.Name, quote.Words(t.Sandbox.Project))
	} else {
		tell("back in %q, the copy of %s", t.Sandbox.Name, quote.Words(t.Sandbox.Project))
	}
	tellExposure(t)
	if t.Running != nil {
		tell("%s still runs there, so this attaches to it", quote.Words(t.Running.Name))
	} else if t.Unseen != nil {
		tell("%s ended meanwhile: %s", quote.Words(t.Unseen.Name), run.DescribeEnding(t.Unseen.Info))
	}
	if len(t.Merged.Paths) > 0 {
		tell("merged in your changes to %s, as step %d", listPaths(t.Merged.Paths), t.Merged.Step)
	} else if t.Merged.Commits {
		tell("brought its Git up to your commits")
	}
	if t.Merged.GitErr != nil {
		confirm.Warn("a13n-sandbox: its Git lacks your new commits: " + t.Merged.GitErr.Error())
	}
}

func mainFacts(facts []sandbox.Fact) []sandbox.Fact {
	return slices.DeleteFunc(facts, func(fact sandbox.Fact) bool {
		return !fact.Alarming && slices.Contains([]string{"account", "users", "resources", "driver"}, fact.Subject)
	})
}

func tellExposure(t *task.Task) {
	fmt.Fprintln(os.Stderr, describeFacts(os.Stderr, mainFacts(t.Sandbox.Exposure())))
	for _, line := range t.LeftOut.Lines("--include PATH takes one") {
		fmt.Fprintln(os.Stderr, " ", exit.Printable(line))
	}
}

// warnBehind returns the short form of what it has said.
func warnBehind(paths []string) (notice string) {
	if len(paths) == 0 {
		return ""
	}
	confirm.Warn("a13n-sandbox: the sandbox lacks your changes to " + listPaths(paths) + ". The next run merges them in, once this one has ended")
	return "it lacks your changes to " + listPaths(paths)
}

func listPaths(paths []string) string {
	const most = 3
	var words []string
	for _, path := range paths[:min(len(paths), most)] {
		words = append(words, quote.Words(path))
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(paths)-most)
	}
	return strings.Join(words, ", ")
}

func exitCodeOf(ended *eipv1.ProcessInfo) int { return exit.CodeOf(run.ExitLike(ended)) }

// tellChanges says how the workspace differs from the project, and what to do next.
func tellChanges(ctx context.Context, box *sandbox.Sandbox, session *client.Session) error {
	const mostFiles = 20
	stat, err := review.Of(box, session).Stat(ctx, review.Selection{})
	if err != nil {
		return fmt.Errorf("tell what has changed: %w", err)
	}
	defer printNotes(stat.Notes())
	switch {
	case len(stat.Files) == 0:
		tell("no change to the project in %q", box.Name)
		return nil
	case len(stat.Files) > mostFiles:
		tell("in %q: %s", box.Name, stat.Summary())
	default:
		tell("in %q:", box.Name)
		if err := printStat(os.Stderr, stat); err != nil {
			return err
		}
	}
	return printTable(os.Stderr, [][]string{
		{"  " + commandOn("diff", box.Name), "shows the changes"},
		{"  " + commandOn("apply", box.Name), "brings them into your project"},
		{"  " + commandOn("log", box.Name), "lists the steps, which undo takes back"},
	})
}
