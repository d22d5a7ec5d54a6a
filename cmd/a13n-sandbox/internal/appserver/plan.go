package appserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/subpath"
)

// maxFolders are offered as a path is typed.
const maxFolders = 50

type choice struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

type choiceList struct {
	Presets []choice `json:"presets"`
	Agents  []choice `json:"agents"`
	// Project is the one in which ui was started, if any.
	Project string `json:"project"`
	Hosts   string `json:"hosts"`
}

func (*server) choices(ctx context.Context, _ none) (choiceList, error) {
	project, _, _ := workspace.Locate(ctx, ".") // a home directory is none
	list := choiceList{Project: abbreviate(project), Hosts: netpolicy.Registries}
	// One that does not load says why once it is chosen.
	list.Presets = each(preset.Names(), func(name string) choice {
		if loaded, err := preset.Load(name); err == nil {
			return choice{name, loaded.Description()}
		}
		return choice{Name: name}
	})
	list.Agents = each(agent.Names(), func(name string) choice {
		if loaded, err := agent.Load(name); err == nil {
			return choice{name, loaded.Description}
		}
		return choice{Name: name}
	})
	return list, nil
}

// onThisMachine does for a typed path what a shell would.
func onThisMachine(typed string) string {
	if rest, ok := strings.CutPrefix(typed+"/", "~/"); ok {
		return filepath.Join(hostpath.Home(), rest)
	}
	return typed
}

// abbreviate is the reverse of onThisMachine, for a path without links.
func abbreviate(project string) string {
	if name, isWithin := subpath.Name(hostpath.Home(), project); isWithin && hostpath.Home() != "" {
		return path.Join("~", name)
	}
	return project
}

type folderParams struct {
	Typed string `json:"typed"`
}

// folders completes a path, since a browser cannot tell that of a folder.
func (*server) folders(_ context.Context, p folderParams) (paths []string, _ error) {
	parent, start := filepath.Split(p.Typed)
	entries, _ := os.ReadDir(onThisMachine(parent)) // it may be half typed
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && strings.HasPrefix(name, start) && (name[0] != '.' || start != "") && len(paths) < maxFolders {
			paths = append(paths, parent+name)
		}
	}
	return paths, nil
}

// A form is what the sheet for a new sandbox has. It can name no secret and no port of this machine.
type form struct {
	Name    string          `json:"name"`
	Project string          `json:"project"`
	Agent   string          `json:"agent"`
	Preset  string          `json:"preset"`
	Image   string          `json:"image"`
	Home    sandbox.Home    `json:"home"`
	Network sandbox.Network `json:"network"`
	// Hosts and Asks count only for a listed network.
	Hosts       string `json:"hosts"`
	Asks        bool   `json:"asks"`
	AcceptsHome bool   `json:"acceptsHome"`
}

// request has only a Name and a Spec if the form has no project.
func (f form) request(ctx context.Context) (r task.Request, err error) {
	r = task.Request{Name: f.Name, New: true, Spec: sandbox.Spec{Preset: f.Preset, Image: strings.TrimSpace(f.Image), Home: f.Home, Network: f.Network}}
	if f.Network == sandbox.NetworkListed {
		if r.Spec.AllowHosts = splitHosts(f.Hosts); f.Asks {
			r.Spec.AskMs = netpolicy.DefaultAskMs
		}
		r.AskMs, r.Registries = new(r.Spec.AskMs), new(false) // the hosts have them, if they are wanted
	}
	r.Spec.PrivateRanges, err = sandbox.PrivateRanges()
	if err := cmp.Or(err, drivers.SettleRoot(&r.Spec)); err != nil {
		return r, err
	}
	if f.Agent != "" {
		if r.Agent, err = agent.Load(f.Agent); err != nil {
			return r, err
		} else if f.Project == "" {
			return r, errors.New("an agent works on a copy of a project: choose its folder")
		}
		// It has the size of the page's terminal as soon as that opens.
		r.Terminal, r.TerminalVariables = &screen.Size{Rows: 30, Columns: 100}, terminalVariables()
	}
	if f.Project == "" {
		return r, nil
	} else if info, err := os.Stat(onThisMachine(f.Project)); err != nil || !info.IsDir() {
		return r, fmt.Errorf("there is no folder %q on this machine", f.Project)
	}
	r.Project, r.Directory, err = workspace.Locate(ctx, onThisMachine(f.Project))
	return r, err
}

// planOf plans a sandbox with a project as run does, and one without as create does.
func (s *server) planOf(ctx context.Context, f form) (r task.Request, plan sandbox.Plan, err error) {
	if r, err = f.request(ctx); err != nil {
		return r, plan, err
	} else if r.Project != "" {
		plan, err = task.Plan(ctx, s.manager, r)
	} else {
		plan, err = s.manager.PlanWithRoot(r.Spec, "blank", func(spec sandbox.Spec) (sandbox.Plan, error) { return s.manager.Plan(ctx, spec, nil) })
	}
	if err == nil && f.Name != "" {
		err = s.manager.CheckFree(ctx, f.Name, plan.Driver)
	}
	return r, plan, err
}

type preview struct {
	Root        string  `json:"root"`
	Project     string  `json:"project,omitempty"`
	Badges      []badge `json:"badges"`
	Facts       []fact  `json:"facts"`
	HomeWarning string  `json:"homeWarning,omitempty"`
}

func (s *server) plan(ctx context.Context, f form) (preview, error) {
	_, plan, err := s.planOf(ctx, f)
	if err != nil {
		return preview{}, err
	}
	return preview{cmp.Or(plan.Image, plan.Preset), abbreviate(plan.Project), badgesOf(plan.Spec, plan.Ports), factsOf(plan.Facts()), plan.HomeWarning()}, nil
}
