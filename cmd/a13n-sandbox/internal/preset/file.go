package preset

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// shapes says what each key takes.
var shapes = map[string]string{
	"description": "a string",
	"include":     "a list of strings",
	"packages":    "a list of strings",
	"path":        "a list of strings",
	"script":      "a string",
	"env":         "a table of quoted strings",
}

var (
	// NAME[:ARCHITECTURE][=VERSION or /RELEASE]. apt reads a final "-" as "remove".
	packageName  = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9]+)?([=/][\w+.:~*-]*[\w+~*])?$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// The variables of the daemon and of the init that starts it.
	reservedName  = regexp.MustCompile(`(?i)^(A13N_ENVD|EIP|TINI)_`)
	passwordInURL = regexp.MustCompile(`://[^/@\s]*:[^/@\s]+@`)
)

func parse(text []byte) (*file, error) {
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	// TOML keeps a CRLF inside a string, and Bash would take its CR for part of a word.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the file is empty")
	}
	var f file
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&f); err != nil {
		return nil, explain(err, text)
	}
	return &f, f.check()
}

// explain gives a decoder's error its line, and words it without Go's types.
func explain(err error, text []byte) error {
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &strict.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("line %d: unknown key %q: a preset has only %s",
			line, strings.Join(first.Key(), "."), strings.Join(slices.Sorted(maps.Keys(shapes)), ", "))
	}
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return err
	}
	line, _ := bad.Position()
	problem := strings.TrimPrefix(bad.Error(), "toml: ")
	if key := bad.Key(); len(key) > 0 && shapes[key[0]] != "" && strings.HasPrefix(problem, "cannot ") {
		problem = key[0] + " takes " + shapes[key[0]]
	} else if lines := strings.Split(string(text), "\n"); line <= len(lines) && strings.ContainsRune(lines[line-1], '\u00a0') {
		problem += "; the line has a no-break space, as text from a web page may"
	}
	return fmt.Errorf("line %d: %s", line, problem)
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
	case shapes[name] != "":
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
