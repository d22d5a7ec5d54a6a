//go:build linux

package native

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/subpath"
)

// systemPaths are what a host shows to every user. Those in /var are what links and programs in /usr lead to.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
	"/var/usrlocal", "/var/cache/fontconfig", "/var/lib/aspell", "/var/lib/ca-certificates", "/var/lib/dictionaries-common",
	"/var/lib/dpkg", "/var/lib/gems", "/var/lib/ghc", "/var/lib/tex-common", "/var/lib/texmf", "/var/lib/xml-core",
}

// A shown is a file or directory of the machine's, which a host has at Place, read-only. Source has no link in it.
type shown struct {
	Source string `json:"source"`
	Place  string `json:"place"`
}

// A hostView is what a host shows of the machine as it is now. It is a [usertools.View].
type hostView struct {
	// mounts has the system's first.
	mounts []shown
	// links are the texts of those systemPaths that only lead into /usr.
	links map[string]string
	// homes, projects, withheld and data are hidden wherever a mount has them below it. Nothing in withheld is mounted either.
	homes, projects, withheld []string
	data                      string
}

// newHostView has no tools yet. It hides homes besides those that the machine has now. path has the entries of the user's PATH.
func newHostView(homes, path []string, data string) *hostView {
	v := &hostView{links: map[string]string{}}
	for _, top := range []string{"/opt", "/usr/local/src", "/usr/src"} {
		v.projects = append(v.projects, projectsIn(top, path)...)
	}
	v.data, _ = hostpath.Follow(data)
	for _, home := range slices.Concat(homes, hostpath.Homes("/")) {
		// A service's home may be / or /usr/bin.
		if !holdsAny(home, "/etc", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin") && !slices.Contains(v.homes, home) {
			v.homes = append(v.homes, home)
		}
	}
	for _, place := range systemPaths {
		switch source, err := filepath.EvalSymlinks(place); {
		case err != nil || unix.Access(source, unix.R_OK) != nil || !canEnter(source) || slices.Contains(v.homes, source):
		case source != place && filepath.Dir(place) == "/" && subpath.Within("/usr", source):
			v.links[place] = source[1:]
		default:
			v.mounts = append(v.mounts, shown{source, place})
		}
	}
	return v
}

// withhold takes the paths that the user hides from every Session.
func (v *hostView) withhold(paths []string) {
	for _, path := range paths {
		resolved, _ := hostpath.Follow(path)
		v.withheld = append(v.withheld, resolved)
	}
	v.mounts = slices.DeleteFunc(v.mounts, func(mount shown) bool { return v.isWithheld(mount.Source) })
}

func (v *hostView) isWithheld(source string) bool {
	return slices.ContainsFunc(v.withheld, func(above string) bool { return subpath.Within(above, source) })
}

// projectsIn returns what in top is not root's, or not for all to read, unless it has an entry of path.
// One in a dot-folder, such as .venv/bin, does not count.
func projectsIn(top string, path []string) (projects []string) {
	resolved, _ := hostpath.Follow(top)
	entries, _ := os.ReadDir(resolved) // one that cannot be listed is not shown
	path = slices.DeleteFunc(slices.Clone(path), func(entry string) bool { return strings.Contains(entry, "/.") })
	for _, entry := range entries {
		var stat unix.Stat_t
		source := filepath.Join(resolved, entry.Name())
		isSystems := unix.Lstat(source, &stat) == nil && stat.Uid == 0 && stat.Mode&unix.S_IROTH != 0
		if !isSystems && entry.Type() != fs.ModeSymlink && !holdsAny(filepath.Join(top, entry.Name()), path...) {
			projects = append(projects, source)
		}
	}
	return projects
}

func holdsAny(directory string, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return subpath.Within(directory, path) })
}

// canEnter tells of one directory, for a host's account. Root's is none of the machine's.
func canEnter(directory string) bool {
	info, err := os.Stat(directory + "/.")
	return err == nil && (os.Geteuid() != 0 || info.Mode()&0o001 != 0)
}

// canOpen reports whether the launcher gets to path. It has the user's IDs, and none of root's powers over other accounts.
func canOpen(path string) bool {
	var parent unix.Stat_t
	for ; os.Geteuid() == 0 && path != "/"; path = filepath.Dir(path) {
		if unix.Stat(filepath.Dir(path), &parent) != nil || parent.Uid != 0 && parent.Mode&0o001 == 0 {
			return false
		}
	}
	return true
}

// isUsable reports whether source has no link in it, and is a file or a directory that a host's account can use.
func isUsable(source string) bool {
	if resolved, err := filepath.EvalSymlinks(source); err != nil || resolved != source || !canOpen(source) {
		return false
	}
	info, err := os.Stat(source)
	return err == nil && (info.Mode().IsRegular() || canEnter(source))
}

// sourceOf returns the machine's path for a place, or "" for none. The deepest mount decides.
func (v *hostView) sourceOf(place string) string {
	if v.links[place] != "" {
		return place
	}
	var deepest shown
	for _, mount := range v.mounts {
		if subpath.Within(mount.Place, place) && len(mount.Place) > len(deepest.Place) {
			deepest = mount
		}
	}
	if deepest == (shown{}) {
		return ""
	}
	name, _ := subpath.Name(deepest.Place, place)
	source := filepath.Join(deepest.Source, name)
	if slices.ContainsFunc(v.hidden(), func(hidden string) bool {
		return hidden != deepest.Source && subpath.Within(deepest.Source, hidden) && subpath.Within(hidden, source)
	}) {
		return ""
	}
	return source
}

func (v *hostView) hidden() []string {
	return slices.Concat(v.homes, v.projects, v.withheld, []string{v.data})
}

// placesOf returns everywhere that a mount has a path of the machine below it.
func (v *hostView) placesOf(path string) (places []string) {
	for _, mount := range v.mounts {
		if name, isWithin := subpath.Name(mount.Source, path); isWithin && path != mount.Source {
			places = append(places, filepath.Join(mount.Place, name))
		}
	}
	return places
}

func (v *hostView) leadsToMount(place string) bool {
	return slices.ContainsFunc(v.mounts, func(mount shown) bool { return subpath.Within(place, mount.Place) })
}

func (v *hostView) Finds(path string) bool {
	return hostpath.Sight{SourceOf: v.sourceOf, LeadsToMount: v.leadsToMount, CanEnter: canEnter}.Finds(path)
}

func (v *hostView) HoldsHidden(directory string) bool {
	temporary, _ := hostpath.Follow(os.TempDir())
	isIn := func(above string) bool { return subpath.Within(above, directory) }
	return holdsAny(directory, v.homes...) || holdsAny(directory, temporary, "/tmp", "/var/tmp", "/run/user", sandbox.Workspace, sandbox.HomePath) ||
		slices.ContainsFunc([]string{"/dev", "/proc", "/sys", "/run/user"}, isIn)
}

func (v *hostView) Show(path, source string) bool {
	if !isUsable(source) || subpath.Within(v.data, source) || !utf8.ValidString(path+source) {
		return false
	}
	if v.sourceOf(source) == "" {
		v.mounts = append(v.mounts, shown{source, source})
	}
	if v.sourceOf(path) == "" && !v.Finds(path) {
		v.mounts = append(v.mounts, shown{source, path})
	}
	return true
}
