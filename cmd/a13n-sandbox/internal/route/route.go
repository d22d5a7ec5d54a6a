// Package route runs a command in the boundary that a required property calls for.
//
// [Choose] decides, and [NewCommand] is `a13n-sandbox do`. A server uses [Plan] and [Start], which
// may run several at once, and touch nothing of the process: not its stdio, directory or signals.
// They ask for no confirmation, so the caller must gate every property but [Untrusted].
//
//	request := route.Request{Argv: argv, Directory: project, Folders: []string{project}, Payloads: []string{"src"}}
//	chosen, text, err := route.Plan(ctx, request) // creates nothing
//	process, err := route.Start(ctx, request, client.Streams{Stdout: stdout, Stderr: stderr})
//	ended, err := process.Wait()
//
// Under Plan and Start, an untrusted command sees less than under `do`: /usr, /bin, /lib and the
// few files of /etc that programs need, the user's tools, the request's Folders and its payload, and nothing else.
package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/devcontainer"
	"a13n-sandbox/cmd/a13n-sandbox/internal/do"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/plan"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Request is one command, and what it needs. A zero field asks for nothing.
type Request struct {
	// Property is Untrusted if it is empty.
	Property  string
	Argv      []string
	Variables map[string]string
	// Directory is the project's absolute path, which is to the request what the current directory is to `do`.
	Directory string
	// Workdir is a path in the sandbox. A relative one starts in Directory, or in /workspace with a payload.
	Workdir string
	Timeout time.Duration
	// Folders are absolute paths without links, which an untrusted command sees in place, read-only.
	// Unless Directory is one of them, it starts in an empty HOME and can have no payload.
	// The other routes contain nothing, so Folders do not narrow them.
	Folders []string
	// Include names the credentials in Folders that an untrusted command may have. The others are masked, and left out of a payload.
	Include []string

	// Devcontainer chooses among a project's dev containers. Only ProjectReproducibility takes it.
	Devcontainer string

	// Only Untrusted can enforce the rest. The other routes refuse it.

	// Payloads are paths in Directory, which are copied to /workspace. A path or link that leads outside is refused.
	Payloads []string
	// Write lets the command change /workspace, or else Directory, and the folder that has Workdir, in an overlay that is thrown away.
	Write bool
	// Egress is nil for no network.
	Egress                                   *eipv1.EgressPolicy
	MemoryBytes, CPUMillicores, ProcessCount uint64
}

// A Process is a command that [Start] has started.
type Process = run.Process

// A launch is a command that is ready to go by its route. Nothing of it exists until Run or Start.
type launch interface {
	Describe(context.Context, *plan.Plan) error
	// Run runs the command as if it were this program.
	Run(context.Context) error
	Start(context.Context, client.Streams) (run.Process, error)
}

// Plan returns the route, and the text that `do --dry-run` would print. It creates nothing.
func Plan(ctx context.Context, request Request) (Route, string, error) {
	chosen, l, err := request.prepare(ctx)
	if err != nil {
		return Route{}, "", err
	}
	text, err := chosen.describe(ctx, l, request.Argv)
	return chosen, chosen.withExposure(text), err
}

// Start makes a fresh sandbox and starts the command in it. The end of ctx kills the command.
// A nil Stdin is empty. The caller must call Wait, which removes the sandbox.
func Start(ctx context.Context, request Request, streams client.Streams) (Process, error) {
	_, l, err := request.prepare(ctx)
	if err != nil {
		return nil, err
	}
	process, err := l.Start(ctx, streams)
	if refusal, ok := errors.AsType[*exit.Error](err); ok && refusal.Cause != nil {
		err = refusal.Cause
	}
	return process, err
}

func (r Request) prepare(ctx context.Context) (Route, launch, error) {
	chosen, err := Choose(cmp.Or(r.Property, Untrusted), runtime.GOOS, r.flags())
	switch {
	case err != nil:
		return Route{}, nil, err
	case len(r.Argv) == 0:
		return Route{}, nil, errors.New("there is no command")
	case r.Timeout < 0:
		return Route{}, nil, errors.New("the timeout must not be negative")
	}
	o := &do.Options{
		Command: run.Command{Argv: r.Argv},
		Policy:  r.Egress, Current: r.Directory, Workdir: r.Workdir, Write: r.Write, Narrow: true, Folders: r.Folders, Include: r.Include,
		Limits: eipv1.SessionLimits{MemoryBytes: r.MemoryBytes, CpuMillicores: r.CPUMillicores, ProcessCount: r.ProcessCount},
	}
	if r.Timeout > 0 {
		o.Limits.WallTimeMs = uint64(max(r.Timeout.Milliseconds(), 1))
	}
	if len(r.Payloads) > 0 {
		o.Payloads = r.Payloads
	}
	for _, name := range slices.Sorted(maps.Keys(r.Variables)) {
		if name == "" || strings.Contains(name, "=") {
			return Route{}, nil, fmt.Errorf("%q is no name for a variable", name)
		}
		o.Command.Variables = append(o.Command.Variables, name+"="+r.Variables[name])
	}
	l, err := chosen.prepare(ctx, o, r.Devcontainer)
	return chosen, l, err
}

// flags names, as `do` would, what the request asks for that not every route has.
func (r Request) flags() []string {
	asked := map[string]bool{
		"payload": len(r.Payloads) > 0, "write": r.Write, "allow-host": r.Egress != nil,
		"memory": r.MemoryBytes > 0, "cpus": r.CPUMillicores > 0, "pids": r.ProcessCount > 0, devcontainerFlag: r.Devcontainer != "",
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(asked)), func(flag string) bool { return !asked[flag] })
}

func (r Route) prepare(ctx context.Context, o *do.Options, container string) (launch, error) {
	if r.Property == Untrusted {
		return do.New(ctx, o)
	}
	command := o.Command
	command.Directory, command.Timeout = o.Workdir, time.Duration(o.Limits.GetWallTimeMs())*time.Millisecond
	directory, err := absoluteDirectory(cmp.Or(o.Current, "."))
	if err = cmp.Or(err, command.Check()); err != nil {
		return nil, err
	}
	if r.Property == LinuxCompatibility {
		return newLocal(command, directory)
	}
	return devcontainer.New(command, directory, container)
}

func (r Route) describe(ctx context.Context, l launch, argv []string) (string, error) {
	p := new(plan.Plan)
	p.Add("route", fmt.Sprintf("%s: %s, since %s", r.Property, r.Boundary, r.Reason))
	p.Add("command", plan.Quote(argv...))
	if err := l.Describe(ctx, p); err != nil {
		return "", err
	}
	return p.String(), nil
}

func (r Route) withExposure(plan string) string {
	if r.Exposure == "" || plan == "" {
		return plan
	}
	return plan + "\n" + r.Exposure + "\n"
}
