package do

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	workspace = "/workspace"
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
	// current is the caller's directory, or empty if that is gone.
	current string
	// homes are to be hidden.
	homes []string
	// canEnter tells of one directory, whatever its parents allow.
	canEnter func(directory string) bool
	// resolve follows a directory's links. It returns "" for what is no directory.
	resolve func(path string) string
}

func (w wish) canReach(directory string) bool {
	return w.canEnter(directory) && (directory == "/" || w.canReach(filepath.Dir(directory)))
}

// A layout is the file system that a command gets, less the payload's mount, whose source is made later.
type layout struct {
	hidden, overlays []string
	mounts           []*eipv1.BindMount
	payload          bool
	directory        string
	// note tells of what differs from what the flags might be taken to mean.
	note string
}

// decide makes no system call of its own.
func decide(w wish) (*layout, error) {
	l := &layout{mounts: w.mounts, payload: w.payload}
	for i, mount := range w.mounts {
		taken := func(other *eipv1.BindMount) bool { return other.GetDestination() == mount.GetDestination() }
		if slices.ContainsFunc(w.mounts[:i], taken) || w.payload && mount.GetDestination() == workspace {
			return nil, fmt.Errorf("--mount: something else is mounted at %q already", mount.GetDestination())
		}
	}
	for _, home := range w.homes {
		if !holdsAny(home, slices.Concat(programDirectories, scratchDirectories)) && !inAny(kernelDirectories, home) {
			l.hidden = append(l.hidden, home)
		}
	}

	switch {
	case w.payload:
		l.directory = run.Resolve(workspace, w.workdir)
	case w.current == "" && !filepath.IsAbs(w.workdir):
		l.directory = run.Resolve(temporaryHome, w.workdir)
	default:
		l.directory = run.Resolve(w.current, w.workdir)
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

	switch brought := l.isMounted(l.directory) || slices.Contains(l.overlays, l.directory); {
	case w.workdir == "" && !brought && (l.hides(l.directory) || !w.canReach(l.directory)):
		l.directory = temporaryHome
	case w.workdir != "" && onMachine != "" && l.hides(l.directory) && !slices.Contains(scratchDirectories, l.directory):
		return nil, fmt.Errorf("the working directory %q is hidden in the sandbox: %s", l.directory, payloadHint)
	}
	l.dropNeedless()
	return l, nil
}

const payloadHint = "run from the folder that has your files, and copy them in with --payload ."

// addOverlays is given the working directory as the machine has it, if that is where it comes from.
func (l *layout) addOverlays(w wish, directory string) error {
	if !w.rootless {
		l.overlays = append(l.overlays, "/")
	}
	obstacle := l.obstacleToOverlay(directory)
	switch {
	case obstacle == "" && (l.hides(directory) && w.canEnter(directory) || w.canReach(directory)):
		if l.hides(directory) {
			l.note = fmt.Sprintf("--write shows %s, which is otherwise hidden", directory)
		}
		l.overlays = append(l.overlays, directory)
	case obstacle == "" && !w.rootless:
		l.note = fmt.Sprintf("--write leaves out %s, which the sandbox's account cannot enter: see --payload and --user", directory)
	case !w.rootless, w.payload:
	case l.isMounted(l.directory) && !w.archives:
		l.note = "without root, --write covers only the working directory, which here is a --mount and stays as that says"
		return nil
	default:
		return errors.New("without root, --write covers only the working directory, and " + obstacle +
			": start in a project's folder, or add --payload PATH")
	}
	if w.payload {
		l.overlays = append(l.overlays, workspace)
	}
	if w.rootless {
		l.note = fmt.Sprintf("without root, --write covers only %s; system directories stay read-only", strings.Join(l.overlays, " and "))
	}
	return nil
}

// obstacleToOverlay says why directory cannot have an overlay of its own, which would also show all that is in it.
func (l *layout) obstacleToOverlay(directory string) string {
	switch {
	case directory == "":
		return l.directory + " is not one of this machine's"
	case directory == "/":
		return "/ cannot have an overlay"
	case slices.Contains(scratchDirectories, directory), inAny(kernelDirectories, directory):
		return "the sandbox has its own " + directory
	case slices.Contains(l.hidden, directory), inAny(l.hidden, directory) && holdsAny(directory, l.hidden):
		return "that would show the whole of " + directory
	default:
		return ""
	}
}

// dropNeedless leaves out each hidden directory that lies in another, unless something shows it again.
func (l *layout) dropNeedless() {
	all := slices.Clone(l.hidden)
	l.hidden = slices.DeleteFunc(l.hidden, func(home string) bool {
		return slices.ContainsFunc(all, func(above string) bool { return above != home && within(above, home) }) && !l.isBroughtIn(home)
	})
}

func (l *layout) isMounted(path string) bool {
	return l.payload && within(workspace, path) ||
		slices.ContainsFunc(l.mounts, func(m *eipv1.BindMount) bool { return within(m.GetDestination(), path) })
}

func (l *layout) isBroughtIn(path string) bool {
	return l.isMounted(path) || slices.ContainsFunc(l.overlays, func(overlay string) bool { return overlay != "/" && within(overlay, path) })
}

// hides reports whether the machine's path is out of the sandbox's sight.
func (l *layout) hides(path string) bool {
	return inAny(slices.Concat(l.hidden, scratchDirectories, kernelDirectories), path) && !l.isBroughtIn(path)
}

func within(directory, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(directory, "/")+"/")
}

func inAny(directories []string, path string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool { return within(directory, path) })
}

func holdsAny(directory string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return within(directory, path) })
}
