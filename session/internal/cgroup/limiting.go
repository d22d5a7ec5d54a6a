package cgroup

import (
	"slices"

	"a13n-sandbox/proto/cgroupfs"
)

// Limiting returns the cgroup directories from which a command can read the limits that apply to it, if its Session has limits.
// They are the daemon's own cgroups, below which the Session's are made.
// The root of a hierarchy limits nothing, so it is left out unless the Session needs it.
func (m *Machine) Limiting(limits cgroupfs.Limits) (directories []string) {
	for _, r := range []cgroupfs.Resource{cgroupfs.Processes, cgroupfs.Memory, cgroupfs.CPURate} {
		home := m.homes[r]
		if home.Path != "" && !slices.Contains(directories, home.Path) && (limits[r] > 0 || !home.IsRoot()) {
			directories = append(directories, home.Path)
		}
	}
	return directories
}
