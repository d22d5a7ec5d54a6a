package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/agent/probe"
)

// runStudy shows a bar if stderr is a terminal.
func runStudy(ctx context.Context, study *probe.Study) error {
	total := len(study.Queries) * study.Attempts
	done := total - study.Remaining()
	if done > 0 {
		fmt.Fprintf(os.Stderr, "a13n-sandbox: %d of %d probes are recorded already\n", done, total)
	}
	if !tty.Is(os.Stderr) || done == total {
		return study.Run(ctx, func(*probe.Record) {})
	}
	screen := mpb.New(mpb.WithOutput(os.Stderr))
	bar := screen.AddBar(int64(total-done), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d/%d probes")), mpb.AppendDecorators(decor.AverageETA(decor.ET_STYLE_GO)))
	err := study.Run(ctx, func(*probe.Record) { bar.Increment() })
	bar.Abort(false)
	screen.Wait()
	return err
}

func printProbeSummary(out io.Writer, s probe.Summary, asJSON bool) error {
	if asJSON {
		text, err := json.Marshal(s, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		return printLine(out, escapeControls(text))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d probes, %d scored: accuracy %.3f, misroutes %.3f", s.Probes, s.Scored, s.Accuracy, s.Misroutes)
	if s.CostUSD > 0 {
		fmt.Fprintf(&text, ", cost $%.2f", s.CostUSD)
	}
	text.WriteString("\n")
	tabulate(&text, "SKILL\tRECALL\tPICKED", s.Recall, func(r probe.Recall) string {
		return fmt.Sprintf("%s\t%.3f\t%d of %d", printable(r.Skill), r.Share, r.Picked, r.Expected)
	})
	tabulate(&text, "EXPECTED\tPICKED INSTEAD\tTIMES", s.Mistakes, func(m probe.Mistake) string {
		return fmt.Sprintf("%s\t%s\t%d", printable(m.Expected), printable(m.Picked), m.Count)
	})
	tabulate(&text, "TIMES\tLEAK OR FAILURE", append(s.Leaks, s.Failures...), func(c probe.Count) string {
		return fmt.Sprintf("%d\t%s", c.Count, printable(c.Text))
	})
	return printLine(out, strings.TrimSuffix(text.String(), "\n"))
}

// tabulate adds a blank line and a table, unless there are no rows.
func tabulate[T probe.Recall | probe.Mistake | probe.Count](text *strings.Builder, heading string, rows []T, cells func(T) string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n", heading)
	for _, row := range rows {
		fmt.Fprintln(table, cells(row))
	}
	_ = table.Flush() // a Builder cannot fail
}
