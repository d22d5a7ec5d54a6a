package devcontainer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

// A composeFile is one document of a Compose file. Its content is nil if only Compose can tell that.
type composeFile struct {
	name    string
	content object
}

func (f composeFile) services() object {
	services, _ := f.content["services"].(object)
	return services
}

func (c *config) readCompose(folder string) error {
	service, _ := c.settings["service"].(string)
	if service == "" {
		return errors.New("dockerComposeFile needs service")
	}
	names := listOf(c.settings["dockerComposeFile"])
	if len(names) == 0 {
		c.compose = []composeFile{{name: "Compose's default files"}}
	}
	for _, entry := range names {
		name, ok := entry.(string)
		if !ok {
			return errors.New("dockerComposeFile must be a path or a list of paths")
		} else if hasVariable(name) {
			c.compose = append(c.compose, composeFile{name: name})
		} else if err := c.readComposeFile(name, within(folder, name)); err != nil {
			return err
		}
	}
	if !hasVariable(service) && !slices.ContainsFunc(c.compose, func(f composeFile) bool {
		return f.content == nil || f.content["include"] != nil || f.services()[service] != nil
	}) {
		return fmt.Errorf("its Compose files have no service %q", service)
	}
	return nil
}

func (c *config) readComposeFile(name, path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%q: %w", path, err)
		}
		file := composeFile{name: name}
		if document.Decode(&file.content) != nil { // Compose allows more, such as a key given twice
			file.content = nil
		}
		c.compose = append(c.compose, file)
	}
}

// listOf takes a single value for a list of one.
func listOf(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}
