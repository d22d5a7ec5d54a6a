package devcontainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"a13n-sandbox/proto/usertext"
)

// maxFileBytes bounds each file of a project that the plan reads.
const maxFileBytes = 1 << 20

// An object is part of a project's JSON or YAML. Most keys take several shapes, and unlike
// a struct a map matches them in their exact case, as the devcontainer CLI does.
type object = map[string]any

// A config is a devcontainer.json, with the files that it names and that can be read here.
type config struct {
	settings object
	// features has the metadata of those in the project's folder, by their ID.
	features map[string]object
	compose  []composeFile
}

// readConfig refuses what the CLI would. It also refuses bad JSON, of which the CLI would run whatever part it understood.
func readConfig(path string) (*config, error) {
	settings, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	c := &config{settings: settings, features: map[string]object{}}
	if err = c.checkShapes(); err == nil {
		err = c.readNamedFiles(filepath.Dir(path))
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", path, err)
	}
	return c, nil
}

func readText(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%q is not a file of at most %d MiB", path, maxFileBytes>>20)
	}
	return os.ReadFile(path)
}

func readJSON(path string) (settings object, _ error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if slices.Contains(text[:min(len(text), 4)], 0) {
		return nil, fmt.Errorf("%q is in UTF-16, which the devcontainer CLI cannot read: save it as UTF-8", path)
	}
	// Each of these may end a comment for the CLI, so the plan must see what follows it.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u2028", "\n", "\u2029", "\n").Replace(string(usertext.Decode(text)))
	if text, err = hujson.Standardize([]byte(lines + "\n")); err != nil {
		return nil, fmt.Errorf("%q is not JSON with comments: %s", path, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if json.Unmarshal(text, &settings) != nil || settings == nil {
		return nil, fmt.Errorf("%q must hold a JSON object", path)
	}
	return settings, nil
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func (c *config) checkShapes() error {
	for _, shape := range []struct {
		name string
		fits func(any) bool
		keys []string
	}{
		{"a string", is[string], []string{"image", "dockerFile", "service", "workspaceFolder", "workspaceMount"}},
		{"a list", is[[]any], []string{"runArgs", "mounts"}},
		{"an object", is[object], []string{"build", "features", "containerEnv", "remoteEnv"}},
	} {
		for _, key := range shape.keys {
			if value := c.settings[key]; value != nil && !shape.fits(value) {
				return fmt.Errorf("%s must be %s", key, shape.name)
			}
		}
	}
	return nil
}

func (c *config) build() object {
	build, _ := c.settings["build"].(object)
	return build
}

func (c *config) dockerfile() string {
	name, _ := c.settings["dockerFile"].(string)
	if name == "" {
		name, _ = c.build()["dockerfile"].(string)
	}
	return name
}

func (c *config) featureOptions() object {
	features, _ := c.settings["features"].(object)
	return features
}

// hasVariable reports whether only the CLI can tell what a path is.
func hasVariable(path string) bool { return strings.Contains(path, "${") }

func within(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func (c *config) readNamedFiles(folder string) (err error) {
	for id := range c.featureOptions() {
		if strings.HasPrefix(id, "./") || strings.HasPrefix(id, "../") {
			path := filepath.Join(folder, id, "devcontainer-feature.json")
			if metadata, err := readJSON(path); err == nil {
				c.features[id] = metadata
			} else if exists(path) || !exists(filepath.Dir(path)) { // the CLI knows an older name for the file too
				return fmt.Errorf("the feature %q: %w", id, err)
			}
		}
	}
	switch image, _ := c.settings["image"].(string); {
	case c.dockerfile() != "":
		if !hasVariable(c.dockerfile()) {
			_, err = os.Stat(within(folder, c.dockerfile()))
		}
	case image != "":
	case c.settings["dockerComposeFile"] != nil:
		err = c.readCompose(folder)
	default:
		err = errors.New("it needs one of image, build.dockerfile and dockerComposeFile")
	}
	return err
}
