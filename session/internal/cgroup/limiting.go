package cgroup

import "slices"

// Limiting returns the directories in which a command finds the limits that hold it,
// if its Session has these: the daemon's own cgroups, in which the Session's are made.
// The root of a hierarchy limits nothing, so it is left out unless the Session needs it.
func (m *Machine) Limiting(limits Limits) (directories []string) {
	for _, r := range []Resource{Processes, Memory, CPURate} {
		home := m.homes[r]
		if home.path != "" && !slices.Contains(directories, home.path) && (limits[r] > 0 || !home.isRoot()) {
			directories = append(directories, home.path)
		}
	}
	return directories
}

func (g group) isRoot() bool {
	if g.v2 {
		return !g.has("cgroup.type")
	}
	return g.has("release_agent")
}
