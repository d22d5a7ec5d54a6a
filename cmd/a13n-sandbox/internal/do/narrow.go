package do

import (
	"fmt"
	"slices"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// decideNarrow lays out a sandbox that starts from the system's own files, and not from the machine's root.
// The caller's directory must be one of folders, which have no links in them.
func decideNarrow(w wish, folders []string) (*layout, error) {
	l := &layout{payload: w.payload, directory: temporaryHome}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		switch {
		case w.resolve(folder) != folder:
			return nil, fmt.Errorf("%q is not the plain path of a directory", folder)
		case folder == "/" || inAny(kernelDirectories, folder):
			return nil, fmt.Errorf("%q cannot be shown: the sandbox has its own", folder)
		case !w.payload || !within(workspace, folder):
			l.mounts = append(l.mounts, &eipv1.BindMount{Source: folder, Destination: folder, ReadOnly: true})
		}
	}
	for _, home := range w.homes {
		// Some systems keep homes in /usr, which is shown.
		if within("/usr", home) && !holdsAny(home, programDirectories) && !inAny(folders, home) {
			l.hidden = append(l.hidden, home)
		}
	}
	switch offered := slices.Contains(folders, w.current); {
	case w.payload && !offered:
		return nil, fmt.Errorf("a payload is taken from one of the offered folders, which %q is not", w.current)
	case w.payload:
		l.directory = workspace
	case offered && w.canEnter(w.current):
		l.directory = w.current
	case offered:
		l.note = fmt.Sprintf("the sandbox's account cannot enter %s: copy files in as a payload", w.current)
	}
	start := l.directory
	if l.directory = run.Resolve(start, w.workdir); !w.write {
		return l, nil
	}
	if w.payload {
		l.overlays = []string{workspace}
	}
	// A folder in another is a mount of its own, which the outer one's overlay does not cover.
	for _, mount := range l.mounts {
		if folder := mount.GetDestination(); within(start, folder) || w.workdir != "" && within(folder, l.directory) {
			l.overlays = append(l.overlays, folder)
		}
	}
	return l, nil
}
