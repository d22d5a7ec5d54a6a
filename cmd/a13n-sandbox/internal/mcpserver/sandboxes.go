package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace/review"
)

type named struct {
	Name string `json:"name" jsonschema:"The sandbox's name"`
}

type sandboxInfo struct {
	Name      string   `json:"name"`
	State     string   `json:"state" jsonschema:"Such as running or exited. One that has stopped starts on use"`
	Created   string   `json:"created"`
	Preset    string   `json:"preset"`
	Image     string   `json:"image,omitempty"`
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

func (s *server) describe(found *sandbox.Sandbox) sandboxInfo {
	info := sandboxInfo{
		Name: found.Name, State: string(found.State), Created: found.Created.Format(time.RFC3339),
		Preset: found.Preset, Image: found.Image, HomeMount: string(found.Home), Network: string(found.Network), Exposure: []string{},
		limits: limitsOf(found.MemoryBytes, found.Millicores, found.PIDs),
	}
	if found.Err == nil {
		for _, fact := range found.Exposure() {
			info.Exposure = append(info.Exposure, fact.String())
		}
	}
	if err := cmp.Or(s.admit(found), found.Err); err != nil {
		info.Refused = err.Error()
	}
	return info
}

const createHelp = `Create a named sandbox: by default Debian with bash, git, curl, ripgrep and Python, whose user has sudo. ` +
	`It starts with an empty /workspace and no network, and lasts until sandbox_delete. Only the user can widen its network later: see sandbox_ask_host. ` +
	`The first use of a preset builds it, which can take minutes.`

type createInput struct {
	named
	Preset    string       `json:"preset,omitempty" jsonschema:"What is installed, such as python or node: env_inspect lists them. Default blank"`
	Image     string       `json:"image,omitempty" jsonschema:"In place of preset: one of the images that env_inspect lists. If it has a WORKDIR, commands and relative paths start there and not in /workspace. If it has no bash, run argv and not command"`
	HomeMount sandbox.Home `json:"home_mount,omitempty" enum:"none ro rw" jsonschema:"Show the user's home directory at /mnt/home, if the operator allows that. Default none"`
	reach
	limits
}

func (s *server) create(ctx context.Context, p *progress, in createInput) (sandboxInfo, error) {
	asked := sandbox.Spec{Preset: in.Preset, Image: in.Image, Home: in.HomeMount, MemoryBytes: in.MemoryMiB << 20, Millicores: uint64(math.Round(in.CPUs * 1000)), PIDs: in.PIDs}
	asked.KeepsSteps = true
	manager, plan, err := s.planSandbox(ctx, asked, in.reach)
	if err == nil {
		err = s.vetOrigin(plan.Spec)
	}
	if err != nil {
		return sandboxInfo{}, err
	}
	return s.add(ctx, manager, func() (*sandbox.Sandbox, error) { return manager.Create(p.observe(ctx), in.Name, plan, nil) })
}

// add calls create unless agents have all the sandboxes that they may.
func (s *server) add(ctx context.Context, manager *sandbox.Manager, create func() (*sandbox.Sandbox, error)) (sandboxInfo, error) {
	underWay := s.creating.Add(1)
	defer s.creating.Add(-1)
	existing, err := manager.List(ctx)
	if err != nil && !sandbox.IsUnavailable(err) {
		return sandboxInfo{}, err
	}
	existing = slices.DeleteFunc(existing, func(found *sandbox.Sandbox) bool { return found.MadeBy != madeBy })
	if uint(len(existing))+uint(underWay) > s.maxSandboxes {
		return sandboxInfo{}, refusal(fmt.Sprintf("more than %d sandboxes, so delete one first", s.maxSandboxes), "--max-sandboxes")
	}
	found, err := create()
	if err != nil {
		return sandboxInfo{}, err
	}
	return s.describe(found), nil
}

func (s *server) planSandbox(ctx context.Context, asked sandbox.Spec, r reach) (*sandbox.Manager, sandbox.Plan, error) {
	spec, err := s.grant(asked, r)
	if err != nil {
		return nil, sandbox.Plan{}, err
	}
	manager, err := drivers.Open()
	if err != nil {
		return nil, sandbox.Plan{}, err
	}
	plan, err := manager.Plan(ctx, spec, &s.Ceiling)
	return manager, plan, nameFlag(err)
}

const listHelp = `List the named sandboxes that were made through MCP or handed to this server, with what each can reach.`

type listOutput struct {
	Sandboxes []sandboxInfo `json:"sandboxes"`
}

func (s *server) list(ctx context.Context, _ *progress, _ struct{}) (listOutput, error) {
	out := listOutput{Sandboxes: []sandboxInfo{}}
	manager, err := drivers.Open()
	if err != nil {
		return out, err
	}
	all, err := manager.List(ctx)
	for _, found := range all {
		if s.sees(found) {
			out.Sandboxes = append(out.Sandboxes, s.describe(found))
		}
	}
	if sandbox.IsUnavailable(err) {
		err = nil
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

func describeCheckpoint(c sandbox.Checkpoint) checkpointInfo {
	return checkpointInfo{c.Tag, c.Created.Format(time.RFC3339)}
}

func (s *server) checkpoint(ctx context.Context, _ *progress, in checkpointInput) (checkpointInfo, error) {
	found, err := s.connections.find(ctx, in.Name)
	if err != nil {
		return checkpointInfo{}, err
	}
	made, err := found.Checkpoint(ctx, in.Tag, maxCheckpoints)
	if full, ok := errors.AsType[*sandbox.TooManyCheckpointsError](err); ok {
		err = fmt.Errorf("the sandbox %q has %d checkpoints, and an agent makes none past %d: they go only with the sandbox, so copy its files to a new one",
			in.Name, full.Count, maxCheckpoints)
	}
	return describeCheckpoint(made), err
}

const rollbackHelp = `Return a sandbox's file system to a checkpoint. Every process ends. sandbox_undo takes it back. ` +
	`If it fails, the sandbox is as it was.`

type rollbackInput struct {
	named
	Tag string `json:"tag" jsonschema:"The checkpoint's"`
}

func (s *server) rollback(ctx context.Context, p *progress, in rollbackInput) (sandboxInfo, error) {
	return s.replace(ctx, in.Name, func(found *sandbox.Sandbox) error { return found.Rollback(p.observe(ctx), in.Tag) })
}

const resetHelp = `Make a sandbox anew from its preset or image. All its files and steps are lost, /workspace included, and every process ends. Its checkpoints stay.`

func (s *server) reset(ctx context.Context, p *progress, in named) (sandboxInfo, error) {
	return s.replace(ctx, in.Name, func(found *sandbox.Sandbox) error {
		if err := s.vetOrigin(found.Spec); err != nil {
			return err
		}
		return review.Reset(p.observe(ctx), found, "", nil)
	})
}

func (s *server) replace(ctx context.Context, name string, change func(*sandbox.Sandbox) error) (sandboxInfo, error) {
	found, err := s.connections.find(ctx, name)
	if err != nil {
		return sandboxInfo{}, err
	}
	err = change(found)
	return s.describe(found), err
}

const deleteHelp = `Delete a sandbox, with its files, processes and checkpoints. Copy out first whatever is to be kept.`

type deleteOutput struct {
	Deleted string `json:"deleted" jsonschema:"The sandbox's name"`
}

func (s *server) delete(ctx context.Context, _ *progress, in named) (deleteOutput, error) {
	found, err := s.connections.lookup(ctx, in.Name)
	if err != nil {
		return deleteOutput{}, err
	}
	return deleteOutput{in.Name}, found.Delete(ctx)
}
