//go:build unix

package hostpath

import (
	"os"
	"path/filepath"
)

// Real returns an existing path without links.
func Real(path string) (string, error) { return filepath.EvalSymlinks(path) }

// Rooted returns a path that is absolute. It cleans nothing, since ".." after a link leads elsewhere than its text says.
func Rooted(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	current, _ := os.Getwd() // if it is gone, so is path, and its use says so
	return current + "/" + path
}

func asListed(path string) string { return path }

func defaultBase(inHome string) string { return Join(Home(), inHome) }

// homesDirectories hold the homes of all users.
func homesDirectories() []string { return []string{"/home", "/Users"} }

// sharedDirectories hold the files of the system or of many people, and are nobody's project.
var sharedDirectories = []string{
	"/bin", "/lib", "/media", "/mnt", "/opt", "/run", "/srv", "/tmp", "/usr", "/usr/bin", "/usr/lib", "/var", "/var/tmp",
	"/Applications", "/Library", "/Volumes", "/private", "/private/tmp", "/private/var",
}

// systemTrees have no project anywhere in them.
func systemTrees() []string { return []string{"/dev", "/etc", "/proc", "/sys", "/private/etc"} }
