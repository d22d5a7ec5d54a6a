package apple

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

// machinesInHome has the disks of all the user's containers.
const machinesInHome = "Library/Application Support/com.apple.container"

// hiddenInHome returns the paths in the spec's home mount that hold other sandboxes, logins, and what decides about this one.
func hiddenInHome(spec sandbox.Spec) (hidden []string, _ error) {
	if spec.Home == sandbox.HomeNone {
		return nil, nil
	}
	home, err := os.Stat(spec.HomeDirectory)
	if err != nil {
		return nil, fmt.Errorf("the home directory cannot be mounted: %w", err)
	}
	var own []string
	for _, find := range []func() (string, error){hostpath.Data, hostpath.State} {
		if directory, err := find(); err == nil {
			own = append(own, directory)
		}
	}
	if machines := filepath.Join(spec.HomeDirectory, machinesInHome); exists(machines) {
		own = append(own, machines)
	}
	for _, directory := range own {
		switch name, isWithin := nameIn(home, directory); {
		case name == ".":
			return nil, fmt.Errorf("the home directory cannot be mounted, since it is %q, which has the files of sandboxes", directory)
		case isWithin:
			hidden = append(hidden, name)
		}
	}
	return hidden, nil
}

// nameIn compares files, since a Mac has many spellings of one path: in another case, or through /System/Volumes/Data. path need not exist.
func nameIn(home os.FileInfo, path string) (name string, isWithin bool) {
	path, _ = hostpath.Follow(path)
	for name = "."; ; name, path = filepath.Join(filepath.Base(path), name), filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, home) {
			return name, true
		} else if path == filepath.Dir(path) {
			return "", false
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func homeFacts(spec sandbox.Spec, hidden []string) []sandbox.Fact {
	if len(hidden) == 0 {
		return nil
	}
	text := strings.Join(hidden, ", ")
	if spec.Home == sandbox.HomeReadWrite {
		text += "; the home itself and the folders on the way to those take no new entries"
	}
	return []sandbox.Fact{{Subject: "hidden in the home", Text: text}}
}
