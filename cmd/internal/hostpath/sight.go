package hostpath

import (
	"os"
	"path/filepath"
	"strings"
)

// A Sight is what a sandbox's commands see of this machine.
type Sight struct {
	// SourceOf returns the machine's path for a place in the sandbox, or "" for none. It follows no link.
	SourceOf func(place string) string
	// LeadsToMount reports whether the sandbox has a directory at place if only to hold a mount point.
	LeadsToMount func(place string) bool
	// CanEnter tells of one directory of the machine's, whatever its parents allow.
	CanEnter func(directory string) bool
}

// Finds reports whether a command gets to something of the machine's by an absolute path, following links as it would.
func (s Sight) Finds(path string) bool {
	place := "/"
	for ahead, links := strings.Split(path, "/"), 0; len(ahead) > 0; {
		next := filepath.Join(place, ahead[0])
		ahead = ahead[1:]
		source := s.SourceOf(next)
		info, err := os.Lstat(source)
		switch {
		case err != nil && s.LeadsToMount(next):
			place = next
		case err != nil, info.IsDir() && !s.CanEnter(source):
			return false
		case info.Mode()&os.ModeSymlink == 0:
			place = next
		default:
			target, err := os.Readlink(source)
			if links++; err != nil || links > MaxLinks {
				return false
			}
			if ahead = append(strings.Split(target, "/"), ahead...); filepath.IsAbs(target) {
				place = "/"
			}
		}
	}
	return s.SourceOf(place) != ""
}
