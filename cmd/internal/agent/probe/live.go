package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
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
}

// NewLive chooses the keys and plans the sandbox, and makes nothing.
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

// Probe implements Driver.
func (l *Live) Probe(ctx context.Context, q Query) (_ Observation, err error) {
	connection, remove, err := l.manager.Once(ctx, l.Plan, sandbox.Use{Commands: true})
	if err != nil {
		return Observation{}, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	ctx, endWatches := context.WithCancel(ctx)
	defer endWatches()
	session := connection.Session
	at, err := l.locate(ctx, session)
	if err != nil {
		return Observation{}, err
	}
	command, stdin, err := l.agent.PrepareProbe(ctx, session, at, l.options.Setup, q.Text)
	if err == nil && l.options.Project != nil {
		err = l.options.Project.send(ctx, session)
	}
	if err != nil {
		return Observation{}, err
	}
	inWorkspace, err := watchFiles(ctx, session, sandbox.Workspace, nil)
	if err != nil {
		return Observation{}, err
	}
	inHome, err := watchFiles(ctx, session, at.Home, l.ownState())
	if err != nil {
		return Observation{}, err
	}

	seen, err := l.ask(ctx, session, command, stdin, q.Expected)
	if err != nil {
		return seen, err
	}
	changedInHome := make(chan []string)
	go func() { changedInHome <- inHome.finish(ctx) }()
	seen.ChangedFiles = inWorkspace.finish(ctx)
	for _, name := range <-changedInHome {
		seen.ChangedFiles = append(seen.ChangedFiles, "~"+strings.TrimPrefix(name, at.Home))
	}
	// A skill can end its sandbox, as by using up its memory. The other probes can still be made.
	if seen.Hosts, err = hostsTried(ctx, session); err != nil {
		seen.Failure = cmp.Or(seen.Failure, "runtime error: "+err.Error())
	}
	return seen, nil
}

// locate looks only in the first sandbox, since all start alike.
func (l *Live) locate(ctx context.Context, session *client.Session) (agent.Location, error) {
	l.locating.Lock()
	defer l.locating.Unlock()
	if l.location.Home == "" {
		found, err := l.agent.Locate(ctx, l.manager, l.Plan.Spec, session)
		if err != nil {
			return found, err
		}
		l.location = found
	}
	return l.location, nil
}

// ownState returns patterns for what the agent writes in its home by itself. The skills are not among it, though they may lie in it.
func (l *Live) ownState() (patterns []string) {
	for _, state := range l.agent.State {
		if name, inHome := strings.CutPrefix(path.Clean(state), "~"); inHome {
			patterns = append(patterns, name, name+"/**")
		}
	}
	skills := strings.TrimPrefix(path.Clean(l.agent.Clean.Skills), "~")
	for folder := skills; folder != "/"; folder = path.Dir(folder) {
		patterns = append(patterns, "!"+folder)
	}
	return append(patterns, "!"+skills+"/**")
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
	case errors.Is(running.Err(), context.DeadlineExceeded):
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
