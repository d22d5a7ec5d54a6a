package hostpath

import (
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/subpath"
)

// windowsHomes matches the homes of Windows as WSL shows them.
const windowsHomes = "/mnt/[a-z]/Users/*"

func isWindowsHome(home string) bool {
	matches, _ := filepath.Match(windowsHomes, home)
	return matches || runtime.GOOS == "windows"
}

// Homes returns the directories that hold people's own files, with their links resolved. current is where the user is.
func Homes(current string) []string {
	passwd, _ := os.ReadFile("/etc/passwd") // without it there are no accounts to protect
	candidates := append(homesIn(string(passwd), os.Geteuid()), "/root", Home())
	if caller, err := user.Current(); err == nil {
		candidates = append(candidates, caller.HomeDir)
	}
	for _, directory := range homesDirectories() {
		candidates = append(candidates, directory)
		entries, _ := os.ReadDir(directory) // it is hidden even if it cannot be listed
		for _, entry := range entries {
			candidates = append(candidates, Join(directory, entry.Name()))
		}
	}
	// Listing those drives is slow, and from elsewhere all of /mnt is hidden.
	if subpath.Within("/mnt", current) {
		windows, _ := filepath.Glob(windowsHomes)
		candidates = append(candidates, windows...)
	}
	var homes []string
	for _, home := range candidates {
		if resolved, err := Real(home); err == nil && filepath.IsAbs(resolved) {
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

// HoldsHome reports whether directory is the root, a home, or above the user's. It is absolute, and has no link in it.
func HoldsHome(directory string) bool {
	if IsRoot(directory) || directory == "/root" {
		return true
	}
	for _, homes := range homesDirectories() {
		homes, _ = Real(homes) // one that is not there matches nothing
		if _, noGit := os.Lstat(directory + "/.git"); directory == homes || Dir(directory) == homes && noGit != nil {
			return true
		}
	}
	home, _ := Real(Home())
	return filepath.IsAbs(home) && subpath.Within(directory, home)
}

// WhyNoProject says why a directory is not to be copied unasked, or returns "". directory is absolute, and has no link in it.
func WhyNoProject(directory string) string {
	temporary, _ := Follow(os.TempDir())
	if IsRoot(directory) || directory == temporary || slices.Contains(sharedDirectories, directory) ||
		slices.ContainsFunc(systemTrees(), func(system string) bool {
			return subpath.Within(system, directory) && !subpath.Within("/dev/shm", Dir(directory))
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
