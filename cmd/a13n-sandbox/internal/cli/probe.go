package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/probe"
	"a13n-sandbox/cmd/internal/agent/skill"
)

const probeHelp = `Put each query to an agent that has only the given skills, and record which skill it picks.

The queries are JSON lines or CSV, with query_id, text, expected_skill and acceptable_skills.
Each probe adds one JSON line to --out. The same command resumes a run that was cut off, and
repeats the probes that had an error.

A real agent runs in a new sandbox for each probe. It reaches only its own hosts, and your
key stays outside. The record has the files that it changed and the hosts that it tried.

--agent keyword needs no agent, key or network: it picks by name, and then by BM25.

The exit code is 1 if a threshold is missed.`

const (
	maxAttempts = 1000
	maxWorkers  = 256
)

type probeFlags struct {
	agent, queries, out string
	skills              []string
	attempts, workers   int
	retries             int
	thresholds          probe.Thresholds
	asJSON              bool
	live                liveFlags
}

func newProbeCommand() *cobra.Command {
	f := probeFlags{thresholds: probe.Thresholds{MinAccuracy: 0.8, MinRecall: 0.8, MaxMisroutes: 0.1}}
	cmd := &cobra.Command{
		Use:   "probe --agent AGENT --queries FILE --out FILE [flags]",
		Short: "Measure which skill an agent picks for each query",
		Long:  probeHelp,
		Example: `  a13n-sandbox probe --agent keyword --skills ./skills --queries queries.csv --out keyword.jsonl
  a13n-sandbox probe --agent claude --skills ./skills --queries queries.csv --out claude.jsonl --workers 4`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.agent == probe.KeywordAgent && !cmd.Flags().Changed("attempts") {
				f.attempts = 1 // every attempt would be the same
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			signals, ctx := run.CatchSignals(cmd.Context())
			defer signals.Close()
			return f.run(observed(ctx), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.agent, "agent", "", "probe this `agent`, or keyword")
	registerSkills(cmd, &f.skills)
	flags.StringVar(&f.queries, "queries", "", "read the queries from this `file`")
	flags.StringVar(&f.out, "out", "", "keep the records in this `file`")
	flags.IntVar(&f.attempts, "attempts", 5, "put each query this `number` of times; once for keyword")
	flags.IntVar(&f.workers, "workers", 1, "make this `number` of probes at once")
	flags.IntVar(&f.retries, "retries", 2, "try a probe that fails this `number` of times more, after 5 s, 10 s and so on")
	flags.Var(shareValue{&f.thresholds.MinAccuracy}, "min-accuracy", "fail below this `share` of right picks")
	flags.Var(shareValue{&f.thresholds.MinRecall}, "min-recall", "fail if any skill's recall is below this `share`")
	flags.Var(shareValue{&f.thresholds.MaxMisroutes}, "max-misroutes", "fail if a wrong skill is picked in more than this `share` of probes")
	flags.Var(shareValue{&f.thresholds.MaxErrors}, "max-errors", "fail if more than this `share` of probes fail or leak")
	flags.BoolVar(&f.asJSON, "json", false, "print the summary as JSON")
	f.live.register(cmd)
	// These fail only for a flag that is not there.
	_, _, _, _ = cmd.MarkFlagRequired("agent"), cmd.MarkFlagRequired("queries"), cmd.MarkFlagRequired("out"), cmd.RegisterFlagCompletionFunc("agent", completeAgent)
	return cmd
}

// A shareValue is a flag's number from 0 to 1, or a percentage.
type shareValue struct{ to *float64 }

func (v shareValue) Set(text string) error {
	number, isPercent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercent {
		share /= 100
	}
	if inRange := share >= 0 && share <= 1; err != nil || !inRange {
		return errors.New("give a number from 0 to 1, or a percentage such as 80%")
	}
	*v.to = share
	return nil
}

func (v shareValue) String() string { return fmt.Sprint(*v.to) }
func (shareValue) Type() string     { return "share" }

func (f *probeFlags) check(cmd *cobra.Command) error {
	switch {
	case f.attempts < 1 || f.attempts > maxAttempts:
		return fmt.Errorf("--attempts is from 1 to %d", maxAttempts)
	case f.workers < 1 || f.workers > maxWorkers:
		return fmt.Errorf("--workers is from 1 to %d", maxWorkers)
	case f.retries < 0 || f.retries > maxAttempts:
		return fmt.Errorf("--retries is from 0 to %d", maxAttempts)
	case f.agent != probe.KeywordAgent:
		return f.live.check()
	}
	if i := slices.IndexFunc(liveOnly, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s is for a real agent, and keyword starts none", liveOnly[i])
	}
	return nil
}

// profiles returns that of the agent, or for keyword those whose usual skills it takes.
func (f *probeFlags) profiles() (profiles []*agent.Profile, _ error) {
	var names []string
	if f.agent != probe.KeywordAgent {
		names = []string{f.agent}
	} else if f.skills == nil {
		names = agent.Names()
	}
	for _, name := range names {
		profile, err := agent.Load(name)
		if errors.Is(err, agent.ErrUnknown) {
			return nil, fmt.Errorf("%w, or %s", err, probe.KeywordAgent)
		} else if err == nil && name == f.agent {
			err = profile.CheckProbe(f.live.options.Setup)
		}
		if err != nil {
			return nil, err
		}
		profiles = append(profiles, profile)
	}
	return profiles, nil
}

func (f *probeFlags) run(ctx context.Context, out io.Writer) error {
	profiles, err := f.profiles()
	if err != nil {
		return err
	}
	catalog, err := loadSkills(ctx, f.skills, profiles...)
	if err != nil {
		return err
	}
	queries, err := probe.ReadQueries(f.queries, catalog.Names())
	if err != nil {
		return err
	}
	if f.agent == probe.KeywordAgent {
		return f.study(ctx, out, probe.Keyword(catalog), catalog, queries, func(int) error { return nil })
	}
	defer f.live.close()
	live, err := f.live.open(ctx, profiles[0], catalog, f.queries, f.out)
	if err != nil {
		return err
	}
	err = f.study(ctx, out, live, catalog, queries, func(probes int) error { return f.live.ask(ctx, profiles[0], live, probes) })
	return errors.Join(err, live.Close())
}

// study calls ask if there are probes left to make.
func (f *probeFlags) study(ctx context.Context, out io.Writer, driver probe.Driver, catalog *skill.Catalog, queries []probe.Query, ask func(probes int) error) error {
	study, err := probe.Open(f.out, driver, catalog, queries)
	if err != nil {
		return err
	}
	study.Attempts, study.Workers = f.attempts, f.workers
	for retry := range f.retries {
		study.Pauses = append(study.Pauses, time.Duration(retry+1)*5*time.Second)
	}
	if left := study.Remaining(); left > 0 {
		err = ask(left)
	}
	if err == nil {
		err = runStudy(ctx, study)
	}
	if err := errors.Join(err, study.Close()); err != nil {
		return err
	}
	summary := study.Summarize()
	if err := printProbeSummary(out, summary, f.asJSON); err != nil {
		return err
	}
	if missed := summary.Missed(f.thresholds); missed != nil {
		return &exit.Error{Code: 1, Cause: errors.New(strings.Join(missed, "; "))}
	}
	return nil
}
