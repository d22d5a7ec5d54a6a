package machine

import (
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// systemDirectories are where a narrow sandbox has the machine's files. Of /etc it has a part, with /etc/alternatives.
var systemDirectories = []string{"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/sbin", "/usr"}

// behind returns the path of the machine that the command finds at place, or "" for none, and the mount that puts it there, if any.
// As in the daemon, the deepest entry decides. It follows no link.
func (l *layout) behind(place string) (string, *eipv1.BindMount) {
	for _, above := range lineage(place) {
		i := slices.IndexFunc(l.mounts, func(m *eipv1.BindMount) bool { return m.GetDestination() == above })
		switch {
		case i >= 0:
			return filepath.Join(l.mounts[i].GetSource(), strings.TrimPrefix(place, above)), l.mounts[i]
		case l.payload && above == payloadDirectory:
			return "", nil
		case slices.Contains(l.overlays, above), l.narrow && slices.Contains(systemDirectories, above):
			return place, nil
		case slices.Contains(l.hidden, above), slices.Contains(scratchDirectories, above), slices.Contains(kernelDirectories, above):
			return "", nil
		}
	}
	if l.narrow {
		return "", nil
	}
	return place, nil
}

func (l *layout) sourceOf(place string) string {
	source, _ := l.behind(place)
	return source
}

// shows reports whether the command finds a path of the machine at its own place.
func (l *layout) shows(path string) bool { return l.sourceOf(path) == path }

func (l *layout) isInPayload(place string) bool {
	return l.payload && subpath.Within(payloadDirectory, place)
}

func (l *layout) isMounted(place string) bool {
	_, mount := l.behind(place)
	return mount != nil || l.isInPayload(place)
}

// placesOf returns everywhere that the command finds a path of the machine.
func (l *layout) placesOf(path string) []string {
	places := []string{path}
	for _, mount := range l.mounts {
		if subpath.Within(mount.GetSource(), path) {
			places = append(places, filepath.Join(mount.GetDestination(), strings.TrimPrefix(path, mount.GetSource())))
		}
	}
	slices.Sort(places)
	return slices.DeleteFunc(slices.Compact(places), func(place string) bool { return l.sourceOf(place) != path })
}

// leadsToMount reports whether the sandbox has a directory at place if only to hold a mount point.
func (l *layout) leadsToMount(place string) bool {
	return holdsAny(place, l.overlays) || slices.ContainsFunc(l.mounts, func(m *eipv1.BindMount) bool { return subpath.Within(place, m.GetDestination()) })
}

// finds reports whether the command gets to something by an absolute path, following links as it would.
func (l *layout) finds(w wish, path string) bool {
	return hostpath.Sight{SourceOf: l.sourceOf, LeadsToMount: l.leadsToMount, CanEnter: w.canEnter}.Finds(path)
}

// lineage returns an absolute path and the directories above it, the root last.
func lineage(path string) []string {
	paths := []string{path}
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		paths = append(paths, parent)
	}
	return paths
}

func inAny(directories []string, path string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool { return subpath.Within(directory, path) })
}

func holdsAny(directory string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return subpath.Within(directory, path) })
}
