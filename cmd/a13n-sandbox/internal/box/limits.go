package box

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/quantity"
)

// The daemon and its worker count against the container's limits, and abort when they reach one.
const (
	minMemoryBytes = 32 << 20
	minPIDs        = 64
)

// DefaultPIDs is a quarter of the process IDs that Linux has by default.
const DefaultPIDs = 8192

// DefaultMemory leaves a machine a quarter of its memory.
func DefaultMemory(machineBytes uint64) uint64 {
	const step = 64 << 20
	return machineBytes / 4 * 3 / step * step
}

// A LimitSet picks among the limits that have a default.
type LimitSet struct {
	Memory bool `json:"memory,omitempty"`
	PIDs   bool `json:"pids,omitempty"`
}

// applyDefaults gives a new sandbox each limit that was neither asked for nor lifted.
func (s *Sandbox) applyDefaults(ctx context.Context) error {
	info, err := s.manager.engine.Info(ctx)
	if err != nil {
		return err
	}
	s.Defaults = LimitSet{Memory: s.MemoryBytes == 0 && !s.Lifted.Memory, PIDs: s.PIDs == 0 && !s.Lifted.PIDs}
	if s.Defaults.Memory && info.LimitsMemory {
		s.MemoryBytes = DefaultMemory(info.MemoryBytes)
	}
	if s.Defaults.PIDs && info.LimitsPIDs {
		s.PIDs = DefaultPIDs
	}
	return nil
}

func (s Spec) limitFlags() (flags []string) {
	if s.MemoryBytes != 0 {
		// The second counts the memory too, so there is no swap.
		flags = append(flags, fmt.Sprint("--memory=", s.MemoryBytes), fmt.Sprint("--memory-swap=", s.MemoryBytes))
	}
	if s.Millicores != 0 {
		flags = append(flags, fmt.Sprintf("--cpus=%d.%03d", s.Millicores/1000, s.Millicores%1000))
	}
	if s.PIDs != 0 {
		flags = append(flags, fmt.Sprint("--pids-limit=", s.PIDs))
	} else if s.Lifted.PIDs {
		flags = append(flags, "--pids-limit=-1") // Podman has a default of its own
	}
	return flags
}

// forgetDroppedDefaults makes the Spec say what the container has.
func (s *Sandbox) forgetDroppedDefaults(c *container) {
	if s.Defaults.Memory && !holds(s.MemoryBytes, c.HostConfig.Memory) {
		s.MemoryBytes = 0
	}
	if s.Defaults.PIDs && !holds(s.PIDs, c.HostConfig.PidsLimit) {
		s.PIDs = 0
	}
}

func holds(asked uint64, got int64) bool { return asked == 0 || got > 0 && uint64(got) <= asked }

// checkLimits is needed because an engine drops, with only a warning, what its kernel cannot enforce.
func (s *Sandbox) checkLimits(made *container) error {
	s.forgetDroppedDefaults(made)
	var dropped string
	switch {
	case !holds(s.MemoryBytes, made.HostConfig.Memory):
		dropped = "memory"
	case !holds(s.Millicores, made.HostConfig.NanoCpus/1e6):
		dropped = "CPUs"
	case !holds(s.PIDs, made.HostConfig.PidsLimit):
		dropped = "processes"
	default:
		return nil
	}
	return fmt.Errorf("%s cannot limit %s on this machine: its cgroups lack the controller", s.manager.engine.Name(), dropped)
}

func (s Spec) describeLimits() string {
	describe := func(subject string, limit uint64, text string, isDefault bool) string {
		switch {
		case limit == 0 && isDefault:
			return subject + " unlimited, since the engine's cgroups cannot enforce the default"
		case limit == 0:
			return subject + " unlimited"
		case isDefault:
			return subject + " " + text + " (default)"
		default:
			return subject + " " + text
		}
	}
	parts := []string{
		describe("memory", s.MemoryBytes, quantity.FormatSize(s.MemoryBytes), s.Defaults.Memory),
		describe("processes", s.PIDs, strconv.FormatUint(s.PIDs, 10), s.Defaults.PIDs),
	}
	if s.Millicores != 0 {
		parts = append(parts, fmt.Sprint("CPUs ", float64(s.Millicores)/1000))
	}
	return strings.Join(parts, "; ")
}
