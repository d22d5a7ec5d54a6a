package hostpath

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/subpath"
)

// windowsHomes matches the homes of Windows as WSL shows them.
const windowsHomes = "/mnt/[a-z]/Users/*"

func isWindowsHome(home string) bool {
	matches, _ := filepath.Match(windowsHomes, home)
	return matches
}

// Homes returns the directories that hold people's own files, with their links resolved. current is where the user is.
func Homes(current string) []string {
	passwd, _ := os.ReadFile("/etc/passwd") // without it there are no accounts to protect
	candidates := append(homesIn(string(passwd), os.Geteuid()), "/home", "/root", os.Getenv("HOME"))
	if caller, err := user.Current(); err == nil {
		candidates = append(candidates, caller.HomeDir)
	}
	entries, _ := os.ReadDir("/home") // it is hidden even if it cannot be listed
	for _, entry := range entries {
		candidates = append(candidates, filepath.Join("/home", entry.Name()))
	}
	// Listing those drives is slow, and from elsewhere all of /mnt is hidden.
	if subpath.Within("/mnt", current) {
		windows, _ := filepath.Glob(windowsHomes)
		candidates = append(candidates, windows...)
	}
	var homes []string
	for _, home := range candidates {
		if resolved, err := filepath.EvalSymlinks(home); err == nil && filepath.IsAbs(resolved) {
			homes = append(homes, resolved)
		}
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}

// homesIn leaves out the accounts of services, whose homes are the likes of /bin, unless one is the caller's.
func homesIn(passwd string, caller int) (homes []string) {
	const firstPerson, nobody = 1000, 65534
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) == 7 {
			if uid, err := strconv.Atoi(fields[2]); err == nil && (uid == 0 || uid == caller || uid >= firstPerson && uid != nobody) {
				homes = append(homes, fields[5])
			}
		}
	}
	return homes
}

// IsInDotFolder reports whether directory lies where a home keeps keys and logins.
func IsInDotFolder(home, directory string) bool {
	return strings.HasPrefix(directory, strings.TrimSuffix(home, "/")+"/.") || isWindowsHome(home) && subpath.Within(home+"/AppData", directory)
}

// sharedDirectories hold the files of the system or of many people, and are nobody's project.
var sharedDirectories = []string{"/", "/bin", "/lib", "/media", "/mnt", "/opt", "/run", "/srv", "/tmp", "/usr", "/usr/bin", "/usr/lib", "/var", "/var/tmp"}

// WhyNoProject says why a directory is not to be copied unasked, or returns "". directory is absolute, and has no link in it.
func WhyNoProject(directory string) string {
	temporary, _ := Follow(os.TempDir())
	if directory == temporary || slices.Contains(sharedDirectories, directory) ||
		slices.ContainsFunc([]string{"/dev", "/etc", "/proc", "/sys"}, func(system string) bool {
			return subpath.Within(system, directory) && !subpath.Within("/dev/shm", filepath.Dir(directory))
		}) {
		return "the current directory is the system's"
	}
	for _, home := range Homes(directory) {
		if subpath.Within(directory, home) {
			return "the current directory is a home or holds one"
		} else if IsInDotFolder(home, directory) {
			return "a home's dot-folders hold keys and logins"
		}
	}
	return ""
}
