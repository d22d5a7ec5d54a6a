// Package hostpath answers questions about paths of the user's machine.
//
// It spells them with slashes on every system, as Git does: C:/Users/ada. So code that keeps to its
// functions, in place of those of path/filepath, can compare and split paths as text.
package hostpath

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"a13n-sandbox/proto/nofollow"
)

// MaxLinks is the kernel's own limit.
const MaxLinks = 40

// Follow returns where an absolute path leads, which need not exist, and all that
// the kernel passes on the way there, links included.
func Follow(path string) (reached string, passed []string) {
	reached, ahead := splitFrom("/", path)
	passed = []string{reached}
	for links := 0; len(ahead) > 0 && links <= MaxLinks; {
		next := asListed(Join(reached, ahead[0]))
		ahead, passed = ahead[1:], append(passed, next)
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		var names []string
		reached, names = splitFrom(reached, target)
		ahead, links = append(names, ahead...), links+1
	}
	return reached, passed
}

// splitFrom returns where a walk along path starts, which is directory for a relative one, and the names on the way.
func splitFrom(directory, path string) (start string, names []string) {
	volume := filepath.VolumeName(path)
	rest := filepath.ToSlash(path[len(volume):])
	if volume != "" || strings.HasPrefix(rest, "/") {
		directory = spell(cmp.Or(volume, filepath.VolumeName(directory))) + "/"
	}
	return directory, strings.Split(rest, "/")
}

// State returns the directory in which a13n-sandbox keeps its records. It need not exist.
func State() (string, error) { return ownDirectory("XDG_STATE_HOME", ".local/state") }

// Data returns the directory of the user's images and native sandboxes. It need not exist.
func Data() (string, error) { return ownDirectory("XDG_DATA_HOME", ".local/share") }

// ownDirectory ignores a relative path, which would lie in whatever project is current.
func ownDirectory(variable, inHome string) (string, error) {
	for _, directory := range []string{os.Getenv(variable), defaultBase(inHome)} {
		if filepath.IsAbs(directory) && os.Geteuid() == 0 && !isRoots(directory) {
			// As under sudo. That account could not write what root made in its home, and could change what root reads.
			root, err := user.LookupId("0")
			if err != nil {
				return "", err
			}
			directory = Join(root.HomeDir, inHome)
		}
		if filepath.IsAbs(directory) {
			return Join(directory, "a13n-sandbox"), nil
		}
	}
	return "", fmt.Errorf("there is nowhere to keep sandboxes: set HOME or %s to an absolute path", variable)
}

// isRoots reports whether path, or else its nearest parent that exists, belongs to root.
func isRoots(path string) bool {
	stat, err := nofollow.Lstat(path + "/")
	for ; err != nil && path != "/"; stat, err = nofollow.Lstat(path + "/") {
		path = Dir(path)
	}
	return stat.UID == 0
}
