// Package tomlfile reads the TOML files that people write, and words their mistakes.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"a13n-sandbox/proto/usertext"
)

// A Format is a kind of file.
type Format struct {
	// Name is what an error calls it, such as "a preset".
	Name string
	// Shapes says what each key takes, such as "a string".
	Shapes map[string]string
}

// ErrEmpty is Decode's error for a file of nothing but space.
var ErrEmpty = errors.New("the file is empty")

// Decode fills into from text, which is UTF-8, or UTF-16 with a byte order mark. An unknown key is an error.
func (f Format) Decode(text []byte, into any) error {
	// TOML keeps a CRLF inside a string, and Bash would take its CR for part of a word.
	text = bytes.ReplaceAll(usertext.Decode(text), []byte("\r\n"), []byte("\n"))
	if len(bytes.TrimSpace(text)) == 0 {
		return ErrEmpty
	}
	return f.explain(toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into), text)
}

// explain gives a decoder's error its line, and words it without Go's types.
func (f Format) explain(err error, text []byte) error {
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &strict.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("line %d: unknown key %q: %s has only %s",
			line, strings.Join(first.Key(), "."), f.Name, strings.Join(slices.Sorted(maps.Keys(f.Shapes)), ", "))
	}
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return err
	}
	line, _ := bad.Position()
	problem := strings.TrimPrefix(bad.Error(), "toml: ")
	if key := bad.Key(); len(key) > 0 && f.Shapes[key[0]] != "" && strings.HasPrefix(problem, "cannot ") {
		problem = key[0] + " takes " + f.Shapes[key[0]]
	} else if lines := strings.Split(string(text), "\n"); line <= len(lines) && strings.ContainsRune(lines[line-1], '\u00a0') {
		problem += "; the line has a no-break space, as text from a web page may"
	}
	return fmt.Errorf("line %d: %s", line, problem)
}
