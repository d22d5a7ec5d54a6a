package machine

import (
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// decideNarrow lays out a sandbox that starts from the system's own files, and not from the machine's root.
// The caller's directory must be one of folders, which have no links in them.
func decideNarrow(w wish, folders []string) (*layout, error) {
	l := &layout{narrow: true, payload: w.payload, directory: temporaryHome, hidden: slices.Clone(w.withheld)}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		switch {
		case w.resolve(folder) != folder:
			return nil, fmt.Errorf("%q is not the plain path of a directory", folder)
		case folder == "/" || isKernels(folder):
			return nil, fmt.Errorf("%q cannot be shown: the sandbox has its own", folder)
		case inAny(w.withheld, folder):
			return nil, fmt.Errorf("%q is hidden by confinement.hidden in %s", folder, envd.JSONVariable)
		case !w.payload || !subpath.Within(payloadDirectory, folder):
			l.mounts = append(l.mounts, &eipv1.BindMount{Source: folder, Destination: folder, ReadOnly: true})
			l.projects = append(l.projects, folder)
		}
	}
	for _, home := range w.homes {
		// Some systems keep homes in /usr, which is shown.
		if subpath.Within("/usr", home) && !holdsAny(home, programDirectories) && !inAny(folders, home) {
			l.hidden = append(l.hidden, home)
		}
	}
	switch offered := slices.Contains(folders, w.current); {
	case w.payload && !offered:
		return nil, fmt.Errorf("a payload is taken from one of the offered folders, which %q is not", w.current)
	case w.payload:
		l.directory = payloadDirectory
	case offered && w.canEnter(w.current):
		l.directory = w.current
	case offered:
		l.note("running in %s, which is empty: the sandbox's account cannot enter %s; copy files in as a payload", temporaryHome, quote.Words(w.current))
	}
	start := l.directory
	if l.directory = sandbox.Resolve(start, w.workdir); !w.write {
		return l, nil
	}
	if w.payload {
		l.overlays = []string{payloadDirectory}
	}
	// A folder in another is a mount of its own, which the outer one's overlay does not cover.
	for _, mount := range l.mounts {
		if folder := mount.GetDestination(); subpath.Within(start, folder) || w.workdir != "" && subpath.Within(folder, l.directory) {
			l.overlays = append(l.overlays, folder)
		}
	}
	return l, nil
}
