package preset

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"a13n-sandbox/cmd/internal/tomlfile"
)

// A file is one preset as it is written.
type file struct {
	Description string            `toml:"description"`
	Include     []string          `toml:"include"`
	Packages    []string          `toml:"packages"`
	Path        []string          `toml:"path"`
	Script      string            `toml:"script"`
	Env         map[string]string `toml:"env"`

	ref string
}

var format = tomlfile.Format{Name: "a preset", Shapes: map[string]string{
	"description": "a string",
	"include":     "a list of strings",
	"packages":    "a list of strings",
	"path":        "a list of strings",
	"script":      "a string",
	"env":         "a table of quoted strings",
}}

var (
	// NAME[:ARCHITECTURE][=VERSION or /RELEASE]. apt reads a final "-" as "remove".
	packageName  = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9]+)?([=/][\w+.:~*-]*[\w+~*])?$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// The variables of the daemon and of the init that starts it.
	reservedName  = regexp.MustCompile(`(?i)^(A13N_ENVD|EIP|TINI)_`)
	passwordInURL = regexp.MustCompile(`://[^/@\s]*:[^/@\s]+@`)
)

func parse(text []byte) (*file, error) {
	var f file
	if err := format.Decode(text, &f); err != nil {
		return nil, err
	}
	return &f, f.check()
}

func (f *file) check() error {
	if !oneLine(f.Description) {
		return errors.New("description must be one line of text")
	}
	for _, name := range f.Packages {
		if !packageName.MatchString(name) {
			return fmt.Errorf("packages: %q is not the name of one Debian package", name)
		}
	}
	for _, directory := range f.Path {
		if !strings.HasPrefix(directory, "/") || strings.Contains(directory, ":") || !oneLine(directory) {
			return fmt.Errorf("path: %q is not one absolute directory", directory)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if err := checkVariable(name, f.Env[name]); err != nil {
			return fmt.Errorf("env: %q %w", name, err)
		}
	}
	return nil
}

func checkVariable(name, value string) error {
	switch {
	case !variableName.MatchString(name):
		return errors.New("is not a variable's name")
	case reservedName.MatchString(name):
		return errors.New("configures the daemon, which a preset cannot do")
	case name == "PATH":
		return errors.New(`cannot be replaced: add to it with path = ["/DIRECTORY"]`)
	case format.Shapes[name] != "":
		return errors.New("belongs above the line [env]")
	case !oneLine(value):
		return errors.New("must be one line of text")
	case passwordInURL.MatchString(value):
		return errors.New("has a password in a URL, which anyone with the image could read")
	}
	return nil
}

func oneLine(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
}
