package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// Info is what an engine says of itself and of its machine, which may not be this one.
type Info struct {
	// Identity tells it from other engines.
	Identity string
	// Architecture has Go's name for it.
	Architecture             string
	MemoryBytes              uint64
	LimitsMemory, LimitsPIDs bool
	// Rootless means that a container's root is the account that runs the engine.
	Rootless bool
}

// Info asks the engine once, since that is slow.
func (e *Engine) Info(ctx context.Context) (*Info, error) {
	if known := e.info.Load(); known != nil {
		return known, nil
	}
	printed, err := e.Run(ctx, "info", "--format={{json .}}")
	if err != nil {
		return nil, err
	}
	var said struct {
		// Docker's
		ID, DockerRootDir, Architecture string
		MemTotal                        uint64
		MemoryLimit, PidsLimit          bool
		SecurityOptions, ServerErrors   []string
		// Podman's
		Host *struct {
			Arch              string
			MemTotal          uint64
			CgroupControllers []string
			Security          struct{ Rootless bool }
		}
		Store struct{ GraphRoot string }
	}
	if err := json.Unmarshal([]byte(printed), &said); err != nil {
		return nil, fmt.Errorf("read %s info: %w", e.Name(), err)
	} else if len(said.ServerErrors) > 0 {
		return nil, fmt.Errorf("%s info: %s", e.Name(), said.ServerErrors[0])
	}
	architecture := cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[said.Architecture], said.Architecture)
	info := &Info{said.ID + " " + said.DockerRootDir, architecture, said.MemTotal, said.MemoryLimit, said.PidsLimit, slices.Contains(said.SecurityOptions, "name=rootless")}
	if host := said.Host; host != nil {
		has := func(controller string) bool { return slices.Contains(host.CgroupControllers, controller) }
		info = &Info{said.Store.GraphRoot, host.Arch, host.MemTotal, has("memory"), has("pids"), host.Security.Rootless}
	}
	e.info.Store(info)
	return info, nil
}
