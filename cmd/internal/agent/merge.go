package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// A document is a settings file, or a table in one.
type document = map[string]any

// A syntax reads and writes documents.
type syntax struct {
	decode func([]byte, *document) error
	encode func(document) ([]byte, error)
}

func syntaxOf(name string) (syntax, error) {
	switch path.Ext(name) {
	case ".json", ".jsonc":
		return syntax{decodeJSON, func(d document) ([]byte, error) { return json.MarshalIndent(d, "", "  ") }}, nil
	case ".toml":
		return syntax{func(text []byte, d *document) error { return toml.Unmarshal(text, d) }, func(d document) ([]byte, error) { return toml.Marshal(d) }}, nil
	default:
		return syntax{}, errors.New("only a .json or .toml file can be merged: give its whole text")
	}
}

// decodeJSON takes comments, as several agents do, and keeps each number's digits.
func decodeJSON(text []byte, into *document) error {
	text, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(into) != nil || *into == nil {
		return errors.New("it is no JSON object")
	}
	return nil
}

func (s syntax) parse(text []byte) (document, error) {
	d := document{}
	if len(bytes.TrimSpace(text)) == 0 {
		return d, nil
	}
	err := s.decode(text, &d)
	return d, err
}

// appliedTo returns the file's new content, which is old itself if that lacks nothing.
func (f File) appliedTo(old []byte) ([]byte, error) {
	switch {
	case f.Text != "":
		return []byte(f.Text), nil
	case f.Initial != "":
		return []byte(cmp.Or(string(old), f.Initial)), nil
	}
	s, err := syntaxOf(f.Path)
	if err != nil {
		return nil, err
	}
	defaults, err := s.parse([]byte(f.Defaults))
	if err != nil {
		return nil, fmt.Errorf("defaults: %w", err)
	}
	set, err := s.parse([]byte(f.Set))
	if err != nil {
		return nil, fmt.Errorf("set: %w", err)
	}
	settings, err := s.parse(old)
	if err != nil {
		return nil, err
	}
	if gained, changed := merge(settings, defaults, false), merge(settings, set, true); !gained && !changed {
		return old, nil
	}
	return s.encode(settings)
}

// merge reports whether it has changed into. Tables are merged key by key. With overrule, a list gains
// the items that it lacks, and any other value is replaced.
func merge(into, from document, overrule bool) (changed bool) {
	for key, wanted := range from {
		old, has := into[key]
		oldTable, wasTable := old.(document)
		oldList, wasList := old.([]any)
		if table, ok := wanted.(document); ok && wasTable {
			changed = merge(oldTable, table, overrule) || changed
			continue
		} else if list, ok := wanted.([]any); ok && wasList {
			wanted = union(oldList, list)
		}
		if !has || overrule && !reflect.DeepEqual(old, wanted) {
			into[key], changed = wanted, true
		}
	}
	return changed
}

func union(list, more []any) []any {
	for _, item := range more {
		if !slices.ContainsFunc(list, func(has any) bool { return reflect.DeepEqual(has, item) }) {
			list = append(list, item)
		}
	}
	return list
}
