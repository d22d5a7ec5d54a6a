package cgroup

import (
	"slices"

	"a13n-sandbox/proto/cgroupfs"
)

// Limiting returns the directories in which a command finds the limits that hold it,
// if its Session has these: the daemon's own cgroups, in which the Session's are made.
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
