package container

import (
	"fmt"
)

func (p *place) limitFlags() (flags []string) {
	if p.MemoryBytes != 0 {
		// The second counts the memory too, so there is no swap.
		flags = append(flags, fmt.Sprint("--memory=", p.MemoryBytes), fmt.Sprint("--memory-swap=", p.MemoryBytes))
	}
	if p.Millicores != 0 {
		flags = append(flags, fmt.Sprintf("--cpus=%d.%03d", p.Millicores/1000, p.Millicores%1000))
	}
	if p.PIDs != 0 {
		flags = append(flags, fmt.Sprint("--pids-limit=", p.PIDs))
	} else if p.Lifted.PIDs {
		flags = append(flags, "--pids-limit=-1") // Podman has a default of its own
	}
	return flags
}

// forgetDroppedDefaults makes the Spec say what the container has.
func (p *place) forgetDroppedDefaults(c *container) {
	if p.Defaults.Memory && !holds(p.MemoryBytes, c.HostConfig.Memory) {
		p.MemoryBytes = 0
	}
	if p.Defaults.PIDs && !holds(p.PIDs, c.HostConfig.PidsLimit) {
		p.PIDs = 0
	}
}

func holds(asked uint64, got int64) bool { return asked == 0 || got > 0 && uint64(got) <= asked }

// checkLimits is needed because an engine drops, with only a warning, what its kernel cannot enforce.
func (p *place) checkLimits(made *container) error {
	p.forgetDroppedDefaults(made)
	var dropped string
	switch {
	case !holds(p.MemoryBytes, made.HostConfig.Memory):
		dropped = "memory"
	case !holds(p.Millicores, made.HostConfig.NanoCpus/1e6):
		dropped = "CPUs"
	case !holds(p.PIDs, made.HostConfig.PidsLimit):
		dropped = "processes"
	default:
		return nil
	}
	return fmt.Errorf("%s cannot limit %s on this machine: its cgroups lack the controller", p.driver.engine.Name(), dropped)
}
