// Package hostpath answers questions about paths of the user's machine.
package hostpath

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
)

// MaxLinks is the kernel's own limit.
const MaxLinks = 40

// Follow returns where an absolute path leads, which need not exist, and all that
// the kernel passes on the way there, links included.
func Follow(path string) (reached string, passed []string) {
	reached, passed = "/", []string{"/"}
	for ahead, links := strings.Split(path, "/"), 0; len(ahead) > 0 && links <= MaxLinks; {
		next := filepath.Join(reached, ahead[0])
		ahead, passed = ahead[1:], append(passed, next)
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		links++
		if ahead = append(strings.Split(target, "/"), ahead...); filepath.IsAbs(target) {
			reached = "/"
		}
	}
	return reached, passed
}

// State returns the directory in which a13n-sandbox keeps its records. It need not exist.
func State() (string, error) { return ownDirectory("XDG_STATE_HOME", ".local/state") }

// Data returns the directory of the user's images and native sandboxes. It need not exist.
func Data() (string, error) { return ownDirectory("XDG_DATA_HOME", ".local/share") }

// ownDirectory ignores a relative path, which would lie in whatever project is current.
func ownDirectory(variable, inHome string) (string, error) {
	for _, directory := range []string{os.Getenv(variable), filepath.Join(os.Getenv("HOME"), inHome)} {
		if filepath.IsAbs(directory) && os.Geteuid() == 0 && !isRoots(directory) {
			// As under sudo. That account could not write what root made in its home, and could change what root reads.
			root, err := user.LookupId("0")
			if err != nil {
				return "", err
			}
			directory = filepath.Join(root.HomeDir, inHome)
		}
		if filepath.IsAbs(directory) {
			return filepath.Join(directory, "a13n-sandbox"), nil
		}
	}
	return "", fmt.Errorf("there is nowhere to keep sandboxes: set HOME or %s to an absolute path", variable)
}

// isRoots reports whether path, or else its nearest parent that exists, belongs to root.
func isRoots(path string) bool {
	var stat syscall.Stat_t
	for syscall.Stat(path, &stat) != nil && path != "/" {
		path = filepath.Dir(path)
	}
	return stat.Uid == 0
}
