package devcontainer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/proto/nofollow"
)

// A project is a folder, and the devcontainer.json that describes it.
type project struct{ folder, config string }

// findProject looks in directory, and above it as far as the top of its Git repository.
func findProject(directory, choice string) (project, error) {
	for _, folder := range searchPath(directory) {
		standard, names := configsIn(folder)
		switch {
		case standard == "" && len(names) == 0:
		case slices.Contains(names, choice):
			return project{folder, namedConfig(folder, choice)}, nil
		case choice != "":
			return project{}, fmt.Errorf("%q has no dev container named %q: the names in its .devcontainer are %q", folder, choice, names)
		case standard != "":
			return project{folder, standard}, nil
		case len(names) == 1:
			return project{folder, namedConfig(folder, names[0])}, nil
		default:
			return project{}, fmt.Errorf("the project has several dev containers (%s): name one with --devcontainer, or in MCP with the argument devcontainer", quote.Words(names...))
		}
	}
	return project{}, fmt.Errorf("%q has no .devcontainer/devcontainer.json or .devcontainer.json, nor has a repository around it", directory)
}

// searchPath stops short of a folder in which another account could have put a project, such as /tmp.
func searchPath(directory string) []string {
	var folders []string
	start, err := nofollow.Lstat(directory)
	if err != nil {
		return nil
	}
	for folder := directory; folder != "/"; folder = filepath.Dir(folder) {
		if stat, err := nofollow.Lstat(folder); folder != directory && (err != nil || stat.UID != start.UID || stat.Mode&0o002 != 0) {
			break
		}
		if folders = append(folders, folder); exists(filepath.Join(folder, ".git")) {
			return folders
		}
	}
	return []string{directory}
}

// configsIn returns the file that the specification gives precedence, if any, and the names of the others.
func configsIn(folder string) (standard string, names []string) {
	for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
		if path := filepath.Join(folder, name); standard == "" && exists(path) {
			standard = path
		}
	}
	entries, _ := os.ReadDir(filepath.Join(folder, ".devcontainer")) // most folders have none
	for _, entry := range entries {
		if exists(namedConfig(folder, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return standard, names
}

func namedConfig(folder, name string) string {
	return filepath.Join(folder, ".devcontainer", name, "devcontainer.json")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
