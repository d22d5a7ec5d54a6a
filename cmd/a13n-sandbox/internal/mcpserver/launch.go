package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/payload"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// A launch is a command, and where to run it.
type launch struct {
	Name           string            `json:"name,omitempty" jsonschema:"The sandbox to run in"`
	Require        string            `json:"require,omitempty" jsonschema:"In place of name: what the command needs. Ask only for one that env_inspect lists without refused"`
	Devcontainer   string            `json:"devcontainer,omitempty" jsonschema:"With project_reproducibility, if the project has several dev containers: the name of one's folder in .devcontainer"`
	Command        string            `json:"command,omitempty" jsonschema:"A bash script"`
	Argv           []string          `json:"argv,omitempty" jsonschema:"In place of command: a program and its arguments, with no shell"`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"The directory to run in"`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Variables to set"`
	Stdin          string            `json:"stdin,omitempty" jsonschema:"All of the command's input. Default none"`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" min:"0.001" max:"86400" jsonschema:"Kill the command after this long. Default 600, or a day in the background"`
	Background     bool              `json:"background,omitempty" jsonschema:"Return a job at once, and leave the command running until it ends, is stopped, or this server ends"`
	Execute        *bool             `json:"execute,omitempty" jsonschema:"false returns the plan, and runs nothing. Default true"`
	fresh
}

// fresh is what only the untrusted routes take.
type fresh struct {
	Payload []string `json:"payload,omitempty" jsonschema:"Without name: paths in the host's first folder to copy to /workspace, where the command then starts"`
	Write   bool     `json:"write,omitempty" jsonschema:"Without name: let the command change its directory, in an overlay that is thrown away"`
	reach
}

// A place is a launch that the policy has allowed.
type place struct {
	label job.Label
	plan  func(context.Context) (string, error)
	start job.Starter
}

func (s *server) place(l launch) (place, error) {
	if err := l.checkSizes(); err != nil {
		return place{}, err
	}
	switch {
	case (l.Command == "") == (len(l.Argv) == 0):
		return place{}, errors.New("give either command or argv")
	case l.Name == "":
		return s.placeByProperty(l)
	case l.Require != "":
		return place{}, errors.New("give name or require, not both")
	case l.Devcontainer != "":
		return place{}, errors.New("devcontainer is for a run without name")
	case len(l.Payload) > 0 || l.Write || !l.isZero():
		return place{}, errors.New("payload, write, network, allow_hosts and secrets are for a run without name: a named sandbox has its own network")
	default:
		return s.placeByName(l)
	}
}

func (l launch) onlyPlans() bool { return l.Execute != nil && !*l.Execute }

func (l launch) timeout() time.Duration {
	if l.Background {
		return cmp.Or(seconds(l.TimeoutSeconds), backgroundTimeout)
	}
	return cmp.Or(seconds(l.TimeoutSeconds), defaultTimeout)
}

func (l launch) summary() string {
	return fmt.Sprintf("%.*s", lineBytes, cmp.Or(l.Command, quote.Words(l.Argv...)))
}

func (s *server) placeByName(l launch) (place, error) {
	command := &run.Command{Argv: l.argv(), Directory: l.Cwd, Timeout: l.timeout(), KeepBackground: true}
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		if name == "" || strings.Contains(name, "=") {
			return place{}, fmt.Errorf("%q is no name for a variable", name)
		}
		// Never the name alone, which would pass this server's own on.
		command.Variables = append(command.Variables, name+"="+l.Env[name])
	}
	return place{
		label: job.Label{Sandbox: l.Name, Command: l.summary()},
		plan: func(ctx context.Context) (string, error) {
			found, err := s.connections.find(ctx, l.Name)
			if err != nil {
				return "", err
			}
			return planIn(found, command), nil
		},
		start: func(ctx context.Context, stdout, stderr io.Writer) (job.Process, error) {
			connection, err := s.connections.connect(ctx, l.Name)
			if err == nil {
				err = connection.SupplySecrets(ctx)
			}
			if err != nil {
				return nil, err
			}
			session := connection.Session
			denials := netpolicy.WatchDenials(ctx, session).In(l.Name)
			endStep := connection.BeginStep(ctx, cmp.Or(l.Command, sandbox.CommandLabel(l.Argv...)))
			process, err := command.StartWith(ctx, session, l.streams(stdout, stderr), func(err error) error {
				if unrecorded := endStep(); unrecorded != nil {
					fmt.Fprintln(stderr, "a13n-sandbox:", unrecorded)
				}
				if err != nil {
					return err
				}
				// The command's result stands, also when the sandbox's gateway has ended.
				if untold := denials.Report(ctx, stderr); untold != nil {
					fmt.Fprintln(stderr, "a13n-sandbox:", untold)
				}
				return nil
			})
			if refused, ok := errors.AsType[*exit.Error](err); ok && refused.Cause != nil {
				return nil, refused.Cause
			} else if errors.Is(err, client.ErrDisconnected) {
				return nil, fmt.Errorf("%w: the command may have started, and was not sent again", err)
			}
			return process, err
		},
	}, nil
}

func planIn(found *sandbox.Sandbox, command *run.Command) string {
	p := new(sandbox.Outline)
	p.Add("sandbox", quote.Words(found.Name))
	p.Add("command", quote.Words(command.Argv...))
	if found.Image == "" || path.IsAbs(command.Directory) {
		p.Add("directory", quote.Words(sandbox.Resolve(sandbox.Workspace, command.Directory)))
	} else {
		p.Add("directory", quote.Words(path.Clean(command.Directory))+", from the image's WORKDIR or else "+sandbox.Workspace)
	}
	p.Add("limits", sandbox.DescribeTimeout(command.Timeout))
	p.Add("variables", quote.Words(command.VariableNames()...))
	for _, fact := range found.Exposure() {
		p.Add(fact.Subject, fact.Text)
	}
	return route.Table(p)
}

func (s *server) placeByProperty(l launch) (place, error) {
	chosen, spec, err := s.request(l)
	if err != nil {
		return place{}, err
	}
	prepare := func(ctx context.Context) (*route.Launch, error) {
		prepared, err := chosen.Prepare(ctx, spec, route.Archives{})
		return prepared, rewordPayload(err)
	}
	spec.Once.Include = s.include
	return place{
		label: job.Label{Property: chosen.Property, Command: l.summary()},
		plan: func(ctx context.Context) (string, error) {
			prepared, err := prepare(ctx)
			if err != nil {
				return "", err
			}
			return prepared.DryRun(ctx)
		},
		start: func(ctx context.Context, stdout, stderr io.Writer) (job.Process, error) {
			prepared, err := prepare(ctx)
			if err != nil {
				return nil, err
			}
			process, err := prepared.Start(ctx, l.streams(stdout, stderr))
			return process, rewordPayload(err)
		},
	}, nil
}

// rewordPayload replaces a remedy that only the command line has.
func rewordPayload(err error) error {
	if refused, ok := errors.AsType[*payload.Refusal](err); ok {
		return fmt.Errorf("payload %q: %w; name less, or leave payload out to see the offered folders in place", refused.Name, refused.Cause)
	}
	return err
}

// request returns what a run without a name may have.
func (p *policy) request(l launch) (chosen route.Route, spec sandbox.Spec, err error) {
	if chosen, err = p.route(cmp.Or(l.Require, route.Untrusted)); err != nil {
		return chosen, spec, err
	}
	spec.Once = &sandbox.Once{
		Argv: l.argv(), Variables: l.Env, Workdir: l.Cwd, Timeout: l.timeout(), Write: l.Write, Directory: "/", Narrow: true, Devcontainer: l.Devcontainer,
	}
	if len(l.Payload) > 0 {
		spec.Once.Payloads = l.Payload
	}
	if len(p.folders) > 0 {
		spec.Once.Directory = p.folders[0].Path
	} else if len(l.Payload) > 0 || chosen.Property == route.ProjectReproducibility {
		return chosen, spec, refusal("any folder of the host", "--folder")
	}
	for _, folder := range p.folders {
		spec.Once.Folders = append(spec.Once.Folders, folder.Path)
	}
	if chosen.Property != route.Untrusted {
		if !l.isZero() {
			err = chosen.CannotEnforce("network, allow_hosts or secrets")
		} else if chosen.Property == route.UntrustedWindows && l.Stdin != "" {
			err = errors.New("a command in Windows Sandbox has no stdin: put its input in the payload")
		}
		return chosen, spec, err
	}
	spec, err = p.grant(spec, l.reach)
	defaults := p.defaults.forRuns()
	spec.MemoryBytes, spec.PIDs = cmp.Or(spec.MemoryBytes, defaults.memoryBytes), cmp.Or(spec.PIDs, defaults.pids)
	return chosen, spec, err
}
