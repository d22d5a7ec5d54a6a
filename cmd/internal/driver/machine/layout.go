package machine

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

const (
	payloadDirectory = sandbox.Workspace
	// temporaryHome is the HOME that the daemon gives to an unprivileged Session.
	temporaryHome = "/tmp/home"
)

var (
	// Every confined Session has its own of these two lists.
	kernelDirectories  = []string{"/dev", "/proc", "/run", "/sys"}
	scratchDirectories = []string{"/tmp", "/var/tmp", temporaryHome}
	// programDirectories are never hidden, even as someone's home: nothing would run.
	programDirectories = []string{"/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin"}
)

// A wish is what the flags ask to see, with what has to be known of the machine to grant it.
type wish struct {
	mounts  []*eipv1.BindMount
	payload bool
	write   bool
	// archives means that changes are imported or exported.
	archives bool
	workdir  string

	rootless bool
	// current is the caller's directory, or empty if that is gone or cannot be entered.
	current string
	// temporary is TMPDIR, which has the payloads of other runs.
	temporary string
	// homes and storage are to be hidden, but for a project in them. withheld is hidden with all that it holds.
	homes, storage, withheld []string
	// canEnter tells of one directory, whatever its parents allow.
	canEnter func(directory string) bool
	// resolve follows a directory's links. It returns "" for what is no directory.
	resolve func(path string) string
}

// A layout is the file system that a command gets, less the payload's mount, whose source is made later.
type layout struct {
	// narrow means that it starts from the system's own files, and not from the machine's root.
	narrow           bool
	hidden, overlays []string
	mounts           []*eipv1.BindMount
	payload          bool
	// projects are the user's folders that the command sees at their own paths.
	projects  []string
	directory string
	// notes tell of what differs from what the flags might be taken to mean.
	notes []string
}

func (l *layout) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// decide makes no system call of its own.
func decide(w wish) (*layout, error) {
	l := &layout{mounts: slices.Clone(w.mounts), payload: w.payload, hidden: slices.Clone(w.withheld)}
	for i, mount := range w.mounts {
		taken := func(other *eipv1.BindMount) bool { return other.GetDestination() == mount.GetDestination() }
		if slices.ContainsFunc(w.mounts[:i], taken) || w.payload && mount.GetDestination() == payloadDirectory {
			return nil, fmt.Errorf("--mount: something else is mounted at %q already", mount.GetDestination())
		}
	}
	for _, directory := range slices.Concat(w.homes, w.storage, []string{w.temporary}) {
		if canHide(directory) {
			l.hidden = append(l.hidden, directory)
		}
	}

	switch {
	case w.payload:
		l.directory = sandbox.Resolve(payloadDirectory, w.workdir)
	case w.current == "" && !filepath.IsAbs(w.workdir):
		l.directory = sandbox.Resolve(temporaryHome, w.workdir)
		l.note("running in %s: the current directory is gone, or cannot be entered", quote.Words(l.directory))
	default:
		l.directory = sandbox.Resolve(w.current, w.workdir)
	}
	onMachine := ""
	if !l.isMounted(l.directory) && l.directory != temporaryHome {
		if onMachine = w.resolve(l.directory); onMachine != "" {
			l.directory = onMachine
		}
	}
	if w.write {
		if err := l.addOverlays(w, onMachine); err != nil {
			return nil, err
		}
	}
	if w.current != "" {
		l.showCurrent(w)
	}
	if w.workdir != "" && onMachine != "" && !l.shows(l.directory) && !slices.Contains(scratchDirectories, l.directory) {
		return nil, fmt.Errorf("the working directory %q is hidden in the sandbox: run from the project's folder, or show it with --mount", l.directory)
	}
	return l, nil
}

func canHide(directory string) bool {
	return directory != "" && !holdsAny(directory, programDirectories) && !holdsAny(directory, scratchDirectories)
}

// showCurrent shows the caller's directory if it may be shown. Otherwise it says where the command runs.
func (l *layout) showCurrent(w wish) {
	obstacle := w.obstacleToShowing(w.current)
	if obstacle == "" && !w.payload {
		l.show(w, w.current)
	}
	if l.shows(w.current) {
		l.projects = append(l.projects, w.current)
	}
	switch {
	case obstacle == "" || w.payload || w.workdir != "" || l.isMounted(w.current):
	case l.shows(w.current) && !slices.ContainsFunc(lineage(w.current), func(directory string) bool { return !w.canEnter(directory) }):
		l.note("running in %s, where home directories are hidden", quote.Words(w.current))
	default:
		l.directory = temporaryHome
		l.note("running in %s, which is empty: %s", temporaryHome, obstacle)
	}
}

// obstacleToShowing says why a directory of the machine is not shown as a project is, and what to do about it.
func (w wish) obstacleToShowing(directory string) string {
	const remedy = "; start in a project's folder, or use --payload PATH"
	name := quote.Words(directory)
	isOrIsAbove := func(home string) bool { return canHide(home) && subpath.Within(directory, home) }
	hasInDotFolder := func(home string) bool { return hostpath.IsInDotFolder(home, directory) }
	switch {
	case isSandboxesOwn(directory), directory == w.temporary:
		return "the sandbox has its own " + name + remedy
	case slices.ContainsFunc(w.homes, isOrIsAbove):
		return name + " is not shown, since it is a home or holds one" + remedy
	case slices.ContainsFunc(w.homes, hasInDotFolder):
		return name + " is not shown, since a home's dot-folders hold keys and logins; use --payload . or --mount"
	case inAny(w.withheld, directory):
		return name + " is hidden by confinement.hidden in " + envd.JSONVariable
	case !w.canEnter(directory):
		return "the sandbox's account cannot enter " + name + "; use --payload . or --user"
	default:
		return ""
	}
}

// isSandboxesOwn leaves out the places for projects in /run and /dev, such as a drive in /run/media.
func isSandboxesOwn(directory string) bool {
	switch {
	case slices.Contains(scratchDirectories, directory):
		return true
	case strings.HasPrefix(directory, "/dev/shm/"):
		return false
	case strings.HasPrefix(directory, "/run/"):
		return directory == "/run/user" || filepath.Dir(directory) == "/run/user"
	default:
		return inAny(kernelDirectories, directory)
	}
}

// addOverlays is given the working directory as the machine has it, if that is where it comes from.
func (l *layout) addOverlays(w wish, directory string) error {
	if !w.rootless {
		l.overlays = append(l.overlays, "/")
	}
	var obstacle string
	switch {
	case directory == "":
		obstacle = quote.Words(l.directory) + " is not one of this machine's; start in a project's folder, or use --payload PATH"
	case directory == "/":
		obstacle = "/ cannot have an overlay; start in a project's folder, or use --payload PATH"
	case !l.shows(directory) || !w.canEnter(directory): // an overlay shows no more of what is visible anyway
		obstacle = w.obstacleToShowing(directory)
	}
	switch {
	case obstacle == "":
		l.clearWayTo(w, directory)
		l.overlays = append(l.overlays, directory)
		l.projects = append(l.projects, directory)
	case !w.rootless, w.payload:
	case l.isMounted(l.directory) && !w.archives:
		l.note("without root, --write covers only the working directory, which here is a --mount and stays as that says")
		return nil
	default:
		return errors.New("without root, --write covers only the working directory, and " + obstacle)
	}
	if w.payload {
		l.overlays = append(l.overlays, payloadDirectory)
	}
	if w.rootless {
		l.note("without root, --write covers only %s; system directories stay read-only", quote.Words(l.overlays...))
	}
	return nil
}

// show makes a path of the machine visible at its own place, read-only, unless a mount puts something else there.
func (l *layout) show(w wish, path string) {
	l.clearWayTo(w, path)
	if l.sourceOf(path) == "" && !l.isInPayload(path) {
		l.mounts = append(l.mounts, &eipv1.BindMount{Source: path, Destination: path, ReadOnly: true})
	}
}

// clearWayTo hides a parent of path that the account cannot enter. The empty directory in its place can be entered.
func (l *layout) clearWayTo(w wish, path string) {
	for _, parent := range slices.Backward(lineage(filepath.Dir(path))) {
		if !w.canEnter(parent) && l.shows(parent) && !l.isMounted(parent) && canHide(parent) {
			l.hidden = append(l.hidden, parent)
		}
	}
}

// neededHidden leaves out each hidden directory whose parent is out of sight anyway.
func (l *layout) neededHidden() []string {
	needed := slices.DeleteFunc(slices.Clone(l.hidden), func(directory string) bool { return l.sourceOf(filepath.Dir(directory)) == "" })
	slices.Sort(needed)
	return slices.Compact(needed)
}
