package hostpath

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// Real returns an existing path without links or junctions, as its directories list it.
func Real(path string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", err
	}
	reached, _ := Follow(Rooted(path))
	return reached, nil
}

// Rooted returns a path that is absolute. Windows takes ".." out by its text, before it follows any link.
func Rooted(path string) string {
	path, _ = Abs(path) // if that fails, so does its use
	return path
}

// asListed spells the last name of path as its directory does, and not in another case or as its short name.
func asListed(path string) string {
	wide, err := windows.UTF16PtrFromString(path)
	if err != nil || IsRoot(path) || strings.ContainsAny(filepath.Base(path), `*?<>"`) {
		return path
	}
	var found windows.Win32finddata
	search, err := windows.FindFirstFile(wide, &found)
	if err != nil {
		return path
	}
	_ = windows.FindClose(search) // it is open
	return Join(Dir(path), windows.UTF16ToString(found.FileName[:]))
}

// defaultBase stays on this machine, unlike the roaming profile.
func defaultBase(string) string { return Join(os.Getenv("LOCALAPPDATA")) }

// homesDirectories hold the homes of all users.
func homesDirectories() []string { return []string{Join(os.Getenv("SystemDrive")+"/", "Users")} }

// sharedDirectories hold the files of many people, and are nobody's project.
var sharedDirectories []string

// systemTrees have no project anywhere in them.
func systemTrees() (trees []string) {
	for _, variable := range []string{"SystemRoot", "ProgramFiles", "ProgramFiles(x86)", "ProgramData"} {
		if tree, err := Real(os.Getenv(variable)); err == nil {
			trees = append(trees, tree)
		}
	}
	return trees
}
