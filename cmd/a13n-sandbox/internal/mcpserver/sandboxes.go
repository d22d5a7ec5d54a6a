package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
)

type named struct {
	Name string `json:"name" jsonschema:"The sandbox's name"`
}

type sandboxInfo struct {
	Name      string   `json:"name"`
	State     string   `json:"state" jsonschema:"The container's, such as running or exited. One that has stopped starts on use"`
	Created   string   `json:"created"`
	Preset    string   `json:"preset"`
	HomeMount string   `json:"home_mount"`
	Network   string   `json:"network"`
	Exposure  []string `json:"exposure" jsonschema:"What the sandbox can reach, in words"`
	limits
	Refused string `json:"refused,omitempty" jsonschema:"Why the sandbox cannot be used through this server"`
}

type limits struct {
	MemoryMiB uint64  `json:"memory_mib,omitempty" max:"16777216" jsonschema:"The limit on memory"`
	CPUs      float64 `json:"cpus,omitempty" min:"0.001" max:"65536" jsonschema:"The limit on processors, such as 0.5"`
	PIDs      uint64  `json:"pids,omitempty" max:"9007199254740992" jsonschema:"The limit on processes and threads"`
}

func limitsOf(memoryBytes, millicores, pids uint64) limits {
	return limits{memoryBytes >> 20, float64(millicores) / 1000, pids}
}

func (s *server) describe(sandbox *box.Sandbox) sandboxInfo {
	info := sandboxInfo{
		Name: sandbox.Name, State: sandbox.State, Created: sandbox.Created.Format(time.RFC3339),
		Preset: sandbox.Preset, HomeMount: string(sandbox.Home), Network: string(sandbox.Network), Exposure: sandbox.Exposure(),
		limits: limitsOf(sandbox.MemoryBytes, sandbox.Millicores, sandbox.PIDs),
	}
	if sandbox.Err != nil {
		info.Exposure = []string{}
	}
	if err := cmp.Or(s.admit(sandbox), sandbox.Err); err != nil {
		info.Refused = err.Error()
	}
	return info
}

const createHelp = `Create a named sandbox: a Debian container with bash, git, curl, ripgrep and Python, whose user has sudo. ` +
	`It starts with an empty /workspace and no network, and lasts until sandbox_delete. Its network cannot be changed later. ` +
	`The first use of a preset builds it, which can take minutes.`

type createInput struct {
	named
	Preset    string   `json:"preset,omitempty" jsonschema:"What is installed, such as python or node: env_inspect lists them. Default blank"`
	HomeMount box.Home `json:"home_mount,omitempty" enum:"none ro rw" jsonschema:"Show the user's home directory at /mnt/home, if the operator allows that. Default none"`
	reach
	limits
}

func (s *server) create(ctx context.Context, p *progress, in createInput) (sandboxInfo, error) {
	asked := box.Spec{Preset: in.Preset, Home: in.HomeMount, MemoryBytes: in.MemoryMiB << 20, Millicores: uint64(math.Round(in.CPUs * 1000)), PIDs: in.PIDs}
	spec, err := s.grant(asked, in.reach)
	if err != nil {
		return sandboxInfo{}, err
	}
	if _, err := s.loadPreset(spec.Preset); err != nil {
		return sandboxInfo{}, err
	}
	manager, err := box.Open(p)
	if err != nil {
		return sandboxInfo{}, err
	}
	underWay := s.creating.Add(1)
	defer s.creating.Add(-1)
	existing, err := manager.List(ctx)
	if err != nil {
		return sandboxInfo{}, err
	}
	existing = slices.DeleteFunc(existing, func(sandbox *box.Sandbox) bool { return sandbox.MadeBy != madeBy })
	if uint(len(existing))+uint(underWay) > s.maxSandboxes {
		return sandboxInfo{}, refusal(fmt.Sprintf("more than %d sandboxes, so delete one first", s.maxSandboxes), "--max-sandboxes")
	}
	sandbox, err := manager.Create(ctx, in.Name, spec)
	if err != nil {
		return sandboxInfo{}, err
	}
	return s.describe(sandbox), nil
}

const listHelp = `List the named sandboxes that were made through MCP or handed to this server, with what each can reach.`

type listOutput struct {
	Sandboxes []sandboxInfo `json:"sandboxes"`
}

func (s *server) list(ctx context.Context, _ *progress, _ struct{}) (listOutput, error) {
	out := listOutput{Sandboxes: []sandboxInfo{}}
	manager, err := box.Open(io.Discard)
	if err != nil {
		return out, err
	}
	all, err := manager.List(ctx)
	for _, sandbox := range all {
		if s.sees(sandbox) {
			out.Sandboxes = append(out.Sandboxes, s.describe(sandbox))
		}
	}
	return out, err
}

// maxCheckpoints is for each sandbox. Any one of them can be as large as its files.
const maxCheckpoints = 32

const checkpointHelp = `Save a sandbox's whole file system, /workspace included, for sandbox_rollback. ` +
	`Processes are paused meanwhile, and are not saved. env_inspect lists a sandbox's checkpoints.`

type checkpointInput struct {
	named
	Tag string `json:"tag,omitempty" jsonschema:"A name that no checkpoint of this sandbox has. Default the next number"`
}

type checkpointInfo struct {
	Tag     string `json:"tag"`
	Created string `json:"created"`
}

func describeCheckpoint(c box.Checkpoint) checkpointInfo {
	return checkpointInfo{c.Tag, c.Created.Format(time.RFC3339)}
}

func (s *server) checkpoint(ctx context.Context, p *progress, in checkpointInput) (out checkpointInfo, err error) {
	err = s.connections.with(ctx, in.Name, p, func(sandbox *box.Sandbox) error {
		earlier, err := sandbox.Checkpoints(ctx)
		if err != nil {
			return err
		}
		if len(earlier) >= maxCheckpoints {
			return fmt.Errorf("the sandbox %q has %d checkpoints, and an agent makes none past %d: they go only with the sandbox, so copy its files to a new one",
				in.Name, len(earlier), maxCheckpoints)
		}
		made, err := sandbox.Checkpoint(ctx, in.Tag)
		out = describeCheckpoint(made)
		return err
	})
	return out, err
}

const rollbackHelp = `Return a sandbox's file system to a checkpoint. Later changes are lost, and every process ends. ` +
	`If it fails, the sandbox is as it was.`

type rollbackInput struct {
	named
	Tag string `json:"tag" jsonschema:"The checkpoint's"`
}

func (s *server) rollback(ctx context.Context, p *progress, in rollbackInput) (sandboxInfo, error) {
	return s.replace(ctx, p, in.Name, func(sandbox *box.Sandbox) error { return sandbox.Rollback(ctx, in.Tag) })
}

const resetHelp = `Make a sandbox anew from its preset. All its files are lost, /workspace included, and every process ends. Its checkpoints stay.`

func (s *server) reset(ctx context.Context, p *progress, in named) (sandboxInfo, error) {
	return s.replace(ctx, p, in.Name, func(sandbox *box.Sandbox) error {
		if _, err := s.loadPreset(sandbox.Preset); err != nil {
			return err
		}
		return sandbox.Reset(ctx)
	})
}

func (s *server) replace(ctx context.Context, p *progress, name string, change func(*box.Sandbox) error) (out sandboxInfo, err error) {
	err = s.connections.with(ctx, name, p, func(sandbox *box.Sandbox) error {
		err := change(sandbox)
		out = s.describe(sandbox)
		return err
	})
	return out, err
}

const deleteHelp = `Delete a sandbox, with its files, processes and checkpoints. Copy out first whatever is to be kept.`

type deleteOutput struct {
	Deleted string `json:"deleted" jsonschema:"The sandbox's name"`
}

func (s *server) delete(ctx context.Context, _ *progress, in named) (deleteOutput, error) {
	return deleteOutput{in.Name}, s.connections.delete(ctx, in.Name)
}
