package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Budget bounds each probe.
type Budget struct {
	Turns int
	Time  time.Duration
	// Tokens is zero for no limit.
	Tokens int64
	// StopsEarly ends a probe at the expected skill, or at as many invocations as it has Turns.
	StopsEarly bool
}

// LiveOptions say how to probe a real agent.
type LiveOptions struct {
	// Setup gets its Turns from the Budget.
	Setup  agent.Setup
	Budget Budget
	// Spec has the root and the driver, if any were asked for.
	Spec sandbox.Spec
	// Project is nil for an empty workspace.
	Project *Project
}

// A Live is the Driver that starts a real agent for each probe, in a sandbox that lasts no longer.
type Live struct {
	// Plan is that of each sandbox.
	Plan sandbox.Plan

	options   LiveOptions
	manager   *sandbox.Manager
	agent     *agent.Agent
	residents map[string]string

	locating sync.Mutex
	// location is zero until a probe has found the agent.
	location agent.Location

	removing sync.WaitGroup

	mu sync.Mutex
	// spares has at most one for each worker.
	spares     []*room
	notRemoved error
}

// NewLive chooses the keys and plans the sandbox, and makes nothing. The caller closes the Live.
func NewLive(ctx context.Context, manager *sandbox.Manager, profile *agent.Profile, o LiveOptions) (_ *Live, err error) {
	if err := profile.CheckProbe(o.Setup); err != nil {
		return nil, err
	}
	if o.Budget.Tokens > 0 && !slices.ContainsFunc(profile.Clean.Probe.Events, func(e agent.Event) bool { return e.PromptTokens != nil && !e.Ends }) {
		return nil, fmt.Errorf("%s does not tell of its tokens while it runs, so they cannot be limited: limit its turns", profile.Name)
	}
	o.Setup.Turns = o.Budget.Turns
	l := &Live{options: o, manager: manager, residents: map[string]string{}}
	for _, name := range o.Setup.Skills.Names() {
		l.residents[strings.ToLower(name)] = name
	}
	if l.agent, err = profile.Choose(); err != nil {
		return nil, err
	}
	o.Spec.Network, o.Spec.Once = sandbox.NetworkListed, &sandbox.Once{Timeout: o.Budget.Time + time.Minute}
	l.Plan, err = manager.PlanWithRoot(o.Spec, "blank", func(spec sandbox.Spec) (sandbox.Plan, error) {
		if err := l.agent.AddTo(&spec); err != nil {
			return sandbox.Plan{}, err
		}
		return manager.Plan(ctx, spec, nil)
	})
	if err != nil {
		return nil, err
	}
	return l, l.Plan.CheckSecrets()
}

// Condition implements Driver.
func (l *Live) Condition() Condition {
	o, profile := l.options, *l.agent.Profile
	profile.Path = ""
	return Condition{
		Runtime: profile.Name, Model: o.Setup.Model, Tools: profile.ProbeTools(o.Setup), NotSuppressed: profile.Clean.NotSuppressed,
		Settings: append(l.agent.Circumstances(), fmt.Sprint(profile), fmt.Sprint(o.Budget), l.Plan.Image, l.Plan.Preset, cmp.Or(o.Project, new(Project)).digest),
	}
}

// Probe implements Driver. ctx must last for the next Probe too, whose sandbox it begins.
func (l *Live) Probe(ctx context.Context, q Query) (Observation, error) {
	r := l.takeRoom(ctx)
	defer l.discard(r)
	if r.err != nil {
		return Observation{}, r.err
	}
	argv, stdin := l.agent.ProbeWords(r.at, l.options.Setup, q.Text)
	r.command.Argv = argv
	seen, err := l.ask(ctx, r.session, r.command, stdin, q.Expected)
	if err != nil {
		return seen, err
	}
	changedInHome := make(chan []string)
	go func() { changedInHome <- r.inHome.finish(ctx) }()
	seen.ChangedFiles = r.inWorkspace.finish(ctx)
	for _, name := range <-changedInHome {
		seen.ChangedFiles = append(seen.ChangedFiles, "~"+strings.TrimPrefix(name, r.at.Home))
	}
	// A skill can end its sandbox, as by using up its memory. The other probes can still be made.
	if seen.Hosts, err = hostsTried(ctx, r.session); err != nil {
		seen.Failure = cmp.Or(seen.Failure, "runtime error: "+err.Error())
	}
	return seen, nil
}

// ask runs the agent until it ends or is stopped.
func (l *Live) ask(ctx context.Context, session *client.Session, command agent.Command, stdin []byte, expected string) (Observation, error) {
	request := client.Argv(command.Argv[0], command.Argv[1:]...)
	request.Cwd, request.Environment = sandbox.Workspace, &eipv1.CommandEnvironment{Set: command.Set, Unset: command.Unset}
	start, budget := time.Now(), l.options.Budget
	running, stop := context.WithTimeout(ctx, budget.Time)
	defer stop()
	said := &transcript{format: &l.agent.Clean.Probe, budget: budget, residents: l.residents, expected: expected, stop: stop}
	var complaint lastLine
	ended, err := session.Run(running, request, client.Streams{Stdin: bytes.NewReader(stdin), Stdout: said, Stderr: &complaint})
	seen := said.finish(cmp.Or(complaint.String(), describeEnd(ended)))
	seen.DurationMs = time.Since(start).Milliseconds()
	switch {
	case ctx.Err() != nil:
		return seen, context.Cause(ctx)
	case said.isKeyRefused, seen.Failure != "" && seen.TurnsTaken == 0 && bytes.Contains(complaint, []byte("status: 401")):
		return seen, fmt.Errorf("%s was refused by %s: %s", strings.Join(l.agent.KeyNames(), " or "), strings.Join(l.agent.TurnHosts(), " or "), cmp.Or(said.failure, "401"))
	case said.isOver, err == nil:
	case errors.Is(running.Err(), context.DeadlineExceeded), errors.Is(err, context.DeadlineExceeded): // the daemon may notice first
		seen.StoppedBy, seen.Failure = StopAtTime, strings.TrimSuffix(fmt.Sprintf("runtime error: timeout after %s: %s", budget.Time, said.failure), ": ")
	default:
		seen.Failure = "runtime error: " + err.Error()
	}
	return seen, nil
}

func describeEnd(ended *eipv1.ProcessInfo) string {
	if status := ended.GetStatus(); status != nil && status.ExitCode != nil {
		return fmt.Sprint("exit ", status.GetExitCode())
	}
	return "it was killed"
}

// A lastLine keeps enough of what is written to it to tell that.
type lastLine []byte

func (l *lastLine) Write(more []byte) (int, error) {
	*l = append(*l, more...)
	*l = (*l)[max(0, len(*l)-maxReasoningBytes):]
	return len(more), nil
}

func (l *lastLine) String() string {
	text := bytes.TrimSpace(*l)
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}
