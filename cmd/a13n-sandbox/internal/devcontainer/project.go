package devcontainer

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/plan"
)

// A project is a folder, and the devcontainer.json that describes it.
type project struct{ folder, config string }

// findProject looks in directory, and above it as far as the top of its Git repository.
func findProject(directory string) (project, error) {
	for _, folder := range searchPath(directory) {
		switch configs := configsIn(folder); len(configs) {
		case 0:
		case 1:
			return project{folder, configs[0]}, nil
		default:
			return project{}, fmt.Errorf("the project has several dev containers (%s): link .devcontainer/devcontainer.json to one", plan.Quote(configs...))
		}
	}
	return project{}, fmt.Errorf("%q has no .devcontainer/devcontainer.json or .devcontainer.json, nor has a repository around it", directory)
}

// searchPath stops short of a folder in which another account could have put a project, such as /tmp.
func searchPath(directory string) []string {
	var folders []string
	var start, stat syscall.Stat_t
	if syscall.Stat(directory, &start) != nil {
		return nil
	}
	for folder := directory; folder != "/"; folder = filepath.Dir(folder) {
		if folder != directory && (syscall.Stat(folder, &stat) != nil || stat.Uid != start.Uid || stat.Mode&0o002 != 0) {
			break
		}
		if folders = append(folders, folder); exists(filepath.Join(folder, ".git")) {
			return folders
		}
	}
	return []string{directory}
}

// configsIn follows the specification's order of precedence.
func configsIn(folder string) (configs []string) {
	for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
		if path := filepath.Join(folder, name); exists(path) {
			return []string{path}
		}
	}
	entries, _ := os.ReadDir(filepath.Join(folder, ".devcontainer")) // most folders have none
	for _, entry := range entries {
		if path := filepath.Join(folder, ".devcontainer", entry.Name(), "devcontainer.json"); exists(path) {
			configs = append(configs, path)
		}
	}
	return configs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
