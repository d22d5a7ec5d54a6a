package usertools

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

//go:embed tools.toml
var toolListText string

// A toolList is tools.toml, which explains the fields.
type toolList struct {
	Passed []string
	Tool   []tool
}

type tool struct {
	Under, Paths, Credentials []string
	Shims                     string
	IfOnPath                  bool `toml:"if_on_path"`
	Settings, Variables       map[string]string
}

func (t tool) patterns() (patterns []string) {
	if t.Under == nil {
		return t.Paths
	}
	for _, parent := range t.Under {
		for _, pattern := range t.Paths {
			patterns = append(patterns, parent+"/"+pattern)
		}
	}
	return patterns
}

var readToolList = sync.OnceValues(func() (list toolList, err error) {
	return list, toml.NewDecoder(strings.NewReader(toolListText)).DisallowUnknownFields().Decode(&list)
})
