package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/probe"
	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/subpath"
)

const maxProbeHours = 24

// liveOnly are the flags that mean nothing to the keyword driver.
var liveOnly = []string{"model", "max-turns", "timeout", "max-tokens", "no-early-stop", "allow-tool", "copy", "include", "image", "preset", "driver"}

// liveFlags are those for a real agent.
type liveFlags struct {
	options     probe.LiveOptions
	timeoutMs   uint64
	noEarlyStop bool
	project     project
	consent     confirm.Flags
}

func (f *liveFlags) register(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	f.timeoutMs = 200_000
	flags.Func("model", "have the agent use this `model` (default its own choice)", notEmpty(&o.Setup.Model))
	flags.IntVar(&o.Budget.Turns, "max-turns", 3, "stop the agent after this `number` of turns")
	flags.Var(quantity.Milliseconds(&f.timeoutMs), "timeout", "fail a probe after this `time`")
	flags.Int64Var(&o.Budget.Tokens, "max-tokens", 0, "stop the agent once it has used this `number` of tokens")
	flags.BoolVar(&f.noEarlyStop, "no-early-stop", false, "let the agent go on after it has picked the expected skill")
	flags.StringSliceVar(&o.Setup.MoreTools, "allow-tool", nil, "also give the agent this `tool`, by its own name for it")
	f.project.register(cmd)
	registerRoot(cmd, &o.Spec)
	f.consent.Register(flags)
}

func (f *liveFlags) check() (err error) {
	o := &f.options
	switch {
	case o.Budget.Turns < 1 || o.Budget.Turns > maxAttempts:
		return fmt.Errorf("--max-turns is from 1 to %d", maxAttempts)
	case f.timeoutMs < 1 || f.timeoutMs > uint64((maxProbeHours*time.Hour).Milliseconds()):
		return fmt.Errorf("--timeout is from 1 ms to %d h", maxProbeHours)
	case o.Budget.Tokens < 0:
		return errors.New("--max-tokens cannot be negative")
	}
	o.Budget.Time, o.Budget.StopsEarly = time.Duration(f.timeoutMs)*time.Millisecond, !f.noEarlyStop
	o.Spec.PrivateRanges, err = sandbox.PrivateRanges()
	return cmp.Or(err, f.project.check(), drivers.SettleRoot(&o.Spec))
}

// open starts no agent. answers are files that the agent must not find in the project. Call close afterwards, even if it fails.
func (f *liveFlags) open(ctx context.Context, profile *agent.Profile, catalog *skill.Catalog, answers ...string) (*probe.Live, error) {
	manager, err := drivers.Open()
	if err != nil {
		return nil, err
	}
	if f.options.Setup.Skills = catalog; f.project.path != "" {
		taken := workspace.Options{Include: f.project.include, LeaveIgnored: true, Hide: profile.Hidden()}
		for _, path := range answers {
			if name, isInProject := subpath.Name(f.project.path, withoutLinks(path)); isInProject {
				taken.Hide = append(taken.Hide, "/"+name)
			}
		}
		if f.options.Project, err = probe.ReadProject(ctx, f.project.path, taken); err != nil {
			return nil, err
		}
	}
	return probe.NewLive(ctx, manager, profile, f.options)
}

func (f *liveFlags) close() {
	if f.options.Project != nil {
		_ = f.options.Project.Close() // it has no name, and was only read
	}
}

// withoutLinks returns the absolute path of a file that exists, or "".
func withoutLinks(path string) string {
	path, _ = filepath.Abs(path)
	path, _ = hostpath.Real(path)
	return path
}

// ask shows what is about to run, also to a user who has agreed beforehand.
func (f *liveFlags) ask(ctx context.Context, profile *agent.Profile, live *probe.Live, probes int) error {
	o := f.options
	facts := append(describeRoom(profile, o.Setup.Skills), sandbox.Fact{Subject: "tools", Text: strings.Join(profile.ProbeTools(o.Setup), ", ")})
	if o.Project == nil {
		facts = append(facts, sandbox.Fact{Subject: "workspace", Text: "empty"})
	} else {
		text := append([]string{"a copy of " + quote.Words(f.project.path)}, o.Project.LeftOut.Lines("--include PATH takes one")...)
		facts = append(facts, sandbox.Fact{Subject: "workspace", Text: strings.Join(text, "; ")})
	}
	tell("%s of %s, each in a new sandbox:", review.Count(probes, "probe"), profile.Name)
	fmt.Fprintln(os.Stderr, describeFacts(os.Stderr, append(facts, mainFacts(live.Plan.Facts())...)))
	return f.consent.Ask(ctx, "The agent will follow these skills, and each probe is paid for with your key.")
}
