// Package programs builds this module's programs for tests.
package programs

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Build makes static programs of packages, which are import paths. output is a directory, or one program's file.
func Build(output string, packages ...string) error {
	return build("CGO_ENABLED=0", "-ldflags=-s", output, packages)
}

// BuildWithRace is like Build, but the programs have the race detector, and need its libraries.
func BuildWithRace(output string, packages ...string) error {
	return build("CGO_ENABLED=1", "-race", output, packages)
}

func build(variable, flag, output string, packages []string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", flag, "-o", output}, packages)...)
	cmd.Env = append(cmd.Environ(), variable)
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, said)
	}
	return dependOnSources()
}

// dependOnSources keeps go test from reusing a result after the programs have
// changed: it notes the directories that a test reads, with their files' times.
func dependOnSources() error {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	root := strings.TrimSpace(string(module))
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return err
	})
}
