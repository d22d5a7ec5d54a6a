// Package task puts an agent, or any program, to work on a copy of a project.
//
//	Request ──Open──▶ Task ──Start──▶ Process
//
// Open makes the project's sandbox or returns to it. Nothing here asks the user anything, or prints.
package task

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Request says what to run, and where.
type Request struct {
	// Project and Directory are what [workspace.Locate] returns. The program starts in Directory.
	Project, Directory string
	// Name is that of the sandbox to make or return to. Empty is the project's latest, unless New asks for another.
	Name string
	New  bool

	// Agent is nil for any other program.
	Agent *agent.Profile
	// Skills, unless nil, are all that the Agent has. It then runs in a clean room, which is always a new sandbox.
	Skills *skill.Catalog
	// Words are an agent's arguments, or else the program and its arguments.
	Words     []string
	Variables map[string]string
	// Terminal is nil for pipes. TerminalVariables describe it, such as TERM.
	Terminal          *screen.Size
	TerminalVariables map[string]string

	// Spec has only what was asked for. A sandbox that exists gains it, or is refused with a [*DifferenceError].
	Spec sandbox.Spec
	// Registries is nil to leave a sandbox as it is. A new one then reaches the package registries.
	Registries *bool
	// AskMs is how long an unlisted host waits for an answer. If it is nil, one waits only with a Terminal.
	AskMs *uint64
	// Include names ignored files and credentials to take, now and in later runs.
	Include []string

	// Progress, unless it is nil, is told of the bytes that are copied into a new sandbox.
	Progress func(bytes int)
	// Confirm, unless it is nil, may refuse a sandbox that is about to be made.
	Confirm func(name string, spec sandbox.Spec) error
}

func (r *Request) programName() string {
	if r.Agent != nil {
		return r.Agent.Name
	}
	return r.Words[0]
}

func (r *Request) label() string {
	if r.Agent != nil {
		return r.Agent.Name
	}
	return sandbox.CommandLabel(r.Words...)
}

func (r *Request) argumentsDigest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(r.Words, "\x00"))))
}

// A Task is a sandbox that is ready for a Request's program. Close it.
type Task struct {
	Sandbox    *sandbox.Sandbox
	Connection *sandbox.Connection
	// IsNew says that Open has made the sandbox.
	IsNew bool
	// LeftOut is what it did not get of the project.
	LeftOut workspace.Report
	// Merged has the user's changes that Open has brought in.
	Merged review.Merged

	// Running is the Request's program, if that still runs. Nothing has then been merged, and Behind has the files that it lacks.
	Running *Process
	Behind  []string
	// Unseen is a program that has ended with nobody attached, or nil.
	Unseen *Process

	manager *sandbox.Manager
	request Request
	// agent is nil for another program, and for one that is Running.
	agent *agent.Agent
	// unlock lets the project's next Open go on. It may be called again.
	unlock func()
}

// A BusyError refuses a sandbox in which something else runs.
type BusyError struct {
	Sandbox, Program string
	// IsSame says that only the arguments or variables differ.
	IsSame bool
}

func (e *BusyError) Error() string {
	if e.IsSame {
		return fmt.Sprintf("%s still runs in the sandbox %q, and cannot take other arguments or variables", e.Program, e.Sandbox)
	}
	return fmt.Sprintf("%s still runs in the sandbox %q", e.Program, e.Sandbox)
}

// Open makes the sandbox, or returns to it and merges in what the user has changed since. That can fail
// with a [*review.ConflictError]. Another Open for the project waits until Start or Close.
func Open(ctx context.Context, manager *sandbox.Manager, r Request) (_ *Task, err error) {
	t := &Task{manager: manager, request: r}
	if t.unlock, err = manager.LockProject(ctx, r.Project); err != nil {
		return nil, err
	}
	if t.Sandbox, err = t.findSandbox(ctx); err == nil && t.Sandbox == nil {
		err = t.create(ctx, t.names(""))
	} else if err == nil {
		err = t.reenter(ctx)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close leaves the sandbox and its processes running.
func (t *Task) Close() {
	if t.unlock(); t.Connection != nil {
		t.Connection.Close()
	}
}

func (t *Task) chooseKeys() (err error) {
	if t.request.Agent != nil {
		t.agent, err = t.request.Agent.Choose()
	}
	return err
}

// reenter changes nothing if it refuses the Request.
func (t *Task) reenter(ctx context.Context) (err error) {
	r, box := &t.request, t.Sandbox
	if err := cmp.Or(checkSame(box, r.Spec), r.checkList(box.Network)); err != nil {
		return err
	}
	kept, err := readSettings(box)
	if err != nil {
		return err
	}
	if t.Connection, err = box.Connect(ctx, sandbox.Use{}); err != nil {
		return err
	}
	switch earlier, err := FindProcess(ctx, box, t.Connection); {
	case errors.Is(err, ErrNoProcess):
	case err != nil:
		return err
	case !earlier.IsRunning():
		t.Unseen = earlier
	case earlier.Name != r.programName(), earlier.IsAgent != (r.Agent != nil):
		return &BusyError{Sandbox: box.Name, Program: earlier.Name}
	case len(r.Words) > 0 && earlier.Arguments != r.argumentsDigest(), len(r.Variables) > 0:
		return &BusyError{Sandbox: box.Name, Program: earlier.Name, IsSame: true}
	default:
		t.Running = earlier
	}

	if t.Running == nil && r.Agent != nil && box.Labels[cleanLabel] != "" {
		return fmt.Errorf("the sandbox %q was a clean room, in which an agent starts only once: choose another name", box.Name)
	}

	if t.Running == nil {
		if err := t.chooseKeys(); err != nil {
			return err
		}
	}
	amendment, err := t.amendment()
	if err != nil {
		return err
	}
	restorePorts, err := t.openPorts(ctx)
	if err != nil {
		return err
	} else if err := t.bringUpToDate(ctx, kept); err != nil {
		return errors.Join(err, restorePorts())
	}
	if box.MarkLatest(); amendment == nil {
		return nil
	}
	return t.amend(ctx, *amendment)
}

// bringUpToDate merges the user's changes in, or only finds them if the program is Running.
func (t *Task) bringUpToDate(ctx context.Context, kept settings) (err error) {
	box := t.Sandbox
	changes, wanted := review.Of(box, t.Connection.Session), kept.with(t.request.Include)
	if t.Running != nil {
		t.Behind, err = changes.Behind(ctx, wanted.options())
	} else {
		t.Merged, err = changes.MergeIn(ctx, wanted.options())
		t.LeftOut = t.Merged.LeftOut
	}
	if err != nil {
		return fmt.Errorf("bring the sandbox %q up to date: %w", box.Name, err)
	} else if len(wanted.Include) > len(kept.Include) || kept.Format == 0 {
		return wanted.write(box.Folder())
	}
	return nil
}

// Start returns the Running program, or else starts the Request's. A refusal by the daemon is a [*StartError].
func (t *Task) Start(ctx context.Context) (*Process, error) {
	defer t.unlock()
	if t.Running != nil {
		return t.Running, nil
	}
	r, session := &t.request, t.Connection.Session
	command, err := t.prepare(ctx)
	if err != nil {
		return nil, err
	}
	request, err := newCommand(ctx, session, command, r.Directory, r.TerminalVariables, r.Variables)
	if err != nil {
		return nil, err
	}
	p := &Process{Connection: t.Connection, folder: t.Sandbox.Folder(), directory: runDirectory, label: r.label()}
	p.processRecord = processRecord{Format: format, Name: r.programName(), IsAgent: r.Agent != nil, Arguments: r.argumentsDigest(), Terminal: r.Terminal}
	if err := p.start(ctx, request, command.Argv[0]); err != nil {
		return nil, err
	}
	return p, nil
}

// prepare readies the sandbox, and says what ends a step from now on.
func (t *Task) prepare(ctx context.Context) (agent.Command, error) {
	if err := t.Connection.SupplySecrets(ctx); err != nil {
		return agent.Command{}, err
	}
	if t.agent == nil {
		return agent.Command{Argv: t.request.Words}, t.manager.KeepSteps(ctx, t.Connection.Session, sandbox.StepSettings{OnPause: true})
	}
	endStep := t.Connection.BeginStep(ctx, "prepare for "+t.agent.Name)
	command, err := t.prepareAgent(ctx)
	if err != nil {
		return command, err
	}
	// Without a key, the gateway cannot tell an agent's turns.
	hosts := t.agent.TurnHosts()
	if err := t.manager.KeepSteps(ctx, t.Connection.Session, sandbox.StepSettings{LeftOut: command.State, TurnHosts: hosts, OnPause: len(hosts) == 0}); err != nil {
		return command, err
	}
	return command, endStep()
}

// A StartError is the daemon's refusal to start a program.
type StartError struct {
	// Program is a bare name, or an absolute path.
	Program string
	Cause   error
}

func (e *StartError) Error() string { return fmt.Sprintf("start %q: %v", e.Program, e.Cause) }
func (e *StartError) Unwrap() error { return e.Cause }

// IsProgramsFault reports whether the program is missing or cannot be executed.
func (e *StartError) IsProgramsFault() bool {
	kind := wire.TypeOf(e.Cause)
	return kind == eipv1.ErrorType_DENIED || kind == eipv1.ErrorType_COMMAND_START_FAILED
}

func programPath(directory, program string) string {
	if strings.Contains(program, "/") {
		return sandbox.Resolve(directory, program)
	}
	return program
}

// newCommand takes a directory of the workspace, and variables that overrule the command's own.
func newCommand(ctx context.Context, session *client.Session, c agent.Command, directory string, variables ...map[string]string) (*eipv1.CommandRequest, error) {
	directory = path.Join(sandbox.Workspace, directory)
	if directory != sandbox.Workspace {
		if _, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: directory}); err != nil {
			return nil, fmt.Errorf("the sandbox has no %q to start in: %w", directory, err)
		}
	}
	request := client.Argv(programPath(directory, c.Argv[0]), c.Argv[1:]...)
	request.Cwd, request.Environment = directory, &eipv1.CommandEnvironment{Set: map[string]string{}, Unset: c.Unset}
	maps.Copy(request.Environment.Set, c.Set)
	for _, more := range variables {
		maps.Copy(request.Environment.Set, more)
	}
	return request, nil
}
