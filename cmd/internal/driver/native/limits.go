//go:build linux

package native

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/cgroupfs"
)

// limited are the resources on which a sandbox can have a limit.
var limited = []cgroupfs.Resource{cgroupfs.Memory, cgroupfs.Processes, cgroupfs.CPURate}

var subjects = map[cgroupfs.Resource]string{cgroupfs.Memory: "memory", cgroupfs.Processes: "processes", cgroupfs.CPURate: "CPUs"}

// lacks says, for each resource, why it cannot be limited, if so.
type lacks [cgroupfs.ResourceCount]error

// limitAbilities returns Abilities with no Facts.
func limitAbilities() sandbox.Abilities {
	lacking := findSite().lacks
	var causes []string
	for _, err := range lacking {
		if err != nil && !slices.Contains(causes, err.Error()) {
			causes = append(causes, err.Error())
		}
	}
	return sandbox.Abilities{
		MemoryBytes:  quantity.MachineMemory(),
		LimitsMemory: lacking[cgroupfs.Memory] == nil, LimitsCPU: lacking[cgroupfs.CPURate] == nil, LimitsPIDs: lacking[cgroupfs.Processes] == nil,
		WhyNoLimit: strings.Join(causes, "; "),
	}
}

// limitsOf returns those that spec shows.
func limitsOf(spec sandbox.Spec) cgroupfs.Limits {
	return cgroupfs.Limits{cgroupfs.Memory: spec.MemoryBytes, cgroupfs.Processes: spec.PIDs, cgroupfs.CPURate: spec.Millicores}
}

// wantedLimits has each default whether or not it could be enforced when the sandbox was made.
func wantedLimits(spec sandbox.Spec) cgroupfs.Limits {
	wanted := limitsOf(spec)
	if spec.Defaults.Memory {
		wanted[cgroupfs.Memory] = sandbox.DefaultMemory(quantity.MachineMemory())
	}
	if spec.Defaults.PIDs {
		wanted[cgroupfs.Processes] = sandbox.DefaultPIDs
	}
	return wanted
}

// drop takes from limits the defaults that cannot be enforced, and warns of those that spec shows. It refuses any other.
func (lacking lacks) drop(ctx context.Context, limits *cgroupfs.Limits, spec sandbox.Spec) error {
	for _, r := range limited {
		isDefault := r == cgroupfs.Memory && spec.Defaults.Memory || r == cgroupfs.Processes && spec.Defaults.PIDs
		switch {
		case limits[r] == 0 || lacking[r] == nil:
			continue
		case !isDefault:
			return fmt.Errorf("its limit on %s cannot be enforced: %w", subjects[r], lacking[r])
		case limitsOf(spec)[r] > 0:
			sandbox.Warn(ctx, fmt.Sprintf("The sandbox starts without its default limit on %s: %v", subjects[r], lacking[r]))
		}
		limits[r] = 0
	}
	return nil
}
