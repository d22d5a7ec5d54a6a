package mcpserver

import (
	"cmp"
	"context"
	"runtime"

	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/sandbox"
)

const inspectHelp = `Tell what this server allows: the host's folders, network, secrets, presets, limits and routes. ` +
	`It also tells whether named sandboxes can be made, and which jobs are running or unread. ` +
	`With a name it adds that sandbox and its checkpoints.`

type inspectInput struct {
	Name string `json:"name,omitempty" jsonschema:"A sandbox to tell of"`
}

type inspectOutput struct {
	Host         string           `json:"host" jsonschema:"The host's system and architecture"`
	EngineError  string           `json:"engine_error,omitempty" jsonschema:"Why named sandboxes cannot be used now"`
	Folders      []folderInfo     `json:"folders" jsonschema:"All of the host that can be named. Relative paths start in the first"`
	HomeMount    string           `json:"home_mount" jsonschema:"The most that can be asked for"`
	OpenNetwork  bool             `json:"open_network" jsonschema:"Whether a public network, or any host, can be asked for"`
	Hosts        []string         `json:"hosts" jsonschema:"What allow_hosts can have otherwise"`
	Askable      []string         `json:"askable_hosts,omitempty" jsonschema:"What sandbox_ask_host can ask the user for, besides those. * is any host"`
	Secrets      []sandbox.Secret `json:"secrets"`
	Presets      []presetInfo     `json:"presets"`
	Images       []string         `json:"images,omitempty" jsonschema:"What sandbox_create can have in place of a preset"`
	Routes       []routeInfo      `json:"routes" jsonschema:"What sandbox_run can require"`
	Limits       limits           `json:"limits" jsonschema:"The most that a sandbox can have, and what it has by default"`
	LimitsNote   string           `json:"limits_note,omitempty" jsonschema:"Which default this machine cannot enforce"`
	MaxSandboxes uint             `json:"max_sandboxes"`
	Jobs         []jobInfo        `json:"jobs"`
	Sandbox      *sandboxInfo     `json:"sandbox,omitempty"`
	Checkpoints  []checkpointInfo `json:"checkpoints,omitempty" jsonschema:"The sandbox's, oldest first"`
}

type folderInfo struct {
	Path     string `json:"path"`
	Writable bool   `json:"writable"`
}

type presetInfo struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

type routeInfo struct {
	Property string `json:"property"`
	Boundary string `json:"boundary,omitempty"`
	Refused  string `json:"refused,omitempty" jsonschema:"Why it cannot be required"`
}

type jobInfo struct {
	Job     string `json:"job"`
	Name    string `json:"name,omitempty" jsonschema:"Its sandbox's"`
	Command string `json:"command" jsonschema:"Its command, or the tool whose work it is"`
	Running bool   `json:"running"`
}

func (s *server) inspect(ctx context.Context, _ *progress, in inspectInput) (inspectOutput, error) {
	out := inspectOutput{
		Host: runtime.GOOS + "/" + runtime.GOARCH, HomeMount: string(s.Home), OpenNetwork: s.Network != "",
		Hosts: append([]string{}, s.Hosts...), Askable: s.askable, Secrets: append([]sandbox.Secret{}, s.Secrets...),
		Folders: []folderInfo{}, Jobs: []jobInfo{}, Presets: s.describePresets(), Images: s.Images, Routes: s.describeRoutes(ctx),
		Limits: s.mostLimits(), LimitsNote: s.defaults.forRuns().note, MaxSandboxes: s.maxSandboxes,
	}
	for _, folder := range s.folders {
		out.Folders = append(out.Folders, folderInfo{folder.Path, folder.Writable})
	}
	for _, j := range s.jobs.Open() {
		_, ended := j.Ending()
		out.Jobs = append(out.Jobs, jobInfo{j.ID, j.Sandbox, cmp.Or(j.Command, j.Tool), !ended})
	}
	if in.Name == "" {
		if _, _, err := s.planSandbox(ctx, sandbox.Spec{}, reach{}); err != nil {
			out.EngineError = err.Error()
		}
		return out, nil
	}
	found, err := s.connections.find(ctx, in.Name)
	if err != nil {
		return out, err
	}
	out.Sandbox = new(s.describe(found))
	checkpoints, err := found.Checkpoints(ctx)
	for _, checkpoint := range checkpoints {
		out.Checkpoints = append(out.Checkpoints, describeCheckpoint(checkpoint))
	}
	return out, err
}

func (p *policy) describePresets() []presetInfo {
	described := make([]presetInfo, len(p.Presets))
	for i, name := range p.Presets {
		described[i].Name = name
		if loaded, err := p.loadPreset(name); err == nil { // otherwise its use will say why
			described[i].Description = loaded.Description()
		}
	}
	return described
}

// describeRoutes asks the machine about those that the policy allows, and gives a boundary only to one that is there.
func (p *policy) describeRoutes(ctx context.Context) []routeInfo {
	var described []routeInfo
	for _, property := range route.Properties() {
		chosen, err := p.route(property)
		info := routeInfo{Property: property, Boundary: chosen.Boundary}
		if err == nil {
			if err = chosen.Check(ctx); err != nil {
				info.Boundary = ""
			}
		}
		if err != nil {
			info.Refused = err.Error()
		}
		described = append(described, info)
	}
	return described
}
