// Package preset reads presets, which say what to install in a sandbox, and builds their images.
package preset

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/image/presets"
)

const (
	extension   = ".toml"
	maxFileSize = 1 << 20
)

// A Preset is a preset's file together with those that it includes.
type Preset struct {
	ref string
	// files has each file after those that it includes, and so the preset's own last.
	files []*file
}

// Names returns the names of the built-in presets, sorted.
func Names() []string {
	entries, _ := presets.Files.ReadDir(".") // The root of an embedded tree always reads.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), extension)
	}
	return names
}

// Load reads the built-in preset that ref names or, if there is none, the file at that path.
func Load(ref string) (*Preset, error) {
	return LoadVetted(ref, func(string) error { return nil })
}

// LoadVetted is [Load], but reads no file, included or not, whose absolute path vet refuses.
func LoadVetted(ref string, vet func(path string) error) (*Preset, error) {
	if ref == "" {
		return nil, fmt.Errorf("the preset's name is empty: %s", choices())
	}
	if !builtIn(ref) {
		var err error
		if ref, err = filepath.Abs(ref); err != nil {
			return nil, fmt.Errorf("find the preset: %w", err)
		}
	}
	p := &Preset{ref: ref}
	if err := p.add(ref, nil, vet); err != nil {
		return nil, err
	}
	return p, nil
}

// Ref returns what Load takes to read p again from any directory: its name, or its absolute path.
func (p *Preset) Ref() string { return p.ref }

// Description returns the line in which p describes itself, which may be empty.
func (p *Preset) Description() string { return p.files[len(p.files)-1].Description }

// add appends a file after those that it includes. includers led to it.
func (p *Preset) add(ref string, includers []string, vet func(string) error) error {
	if slices.Contains(includers, ref) {
		return fmt.Errorf("preset %q includes itself", ref)
	}
	if slices.ContainsFunc(p.files, func(f *file) bool { return f.ref == ref }) {
		return nil
	}
	if !builtIn(ref) {
		if err := vet(ref); err != nil {
			return err
		}
	}
	f, err := read(ref)
	if err != nil {
		return fmt.Errorf("preset %q: %w", ref, err)
	}
	for _, included := range f.Include {
		if !builtIn(included) && !filepath.IsAbs(included) {
			included = filepath.Join(filepath.Dir(ref), included)
		}
		if err := p.add(included, append(includers, ref), vet); err != nil {
			return err
		}
	}
	f.ref = ref
	p.files = append(p.files, f)
	return nil
}

// env returns every file's variables. A file's own win over those that it includes.
func (p *Preset) env() map[string]string {
	env := map[string]string{}
	for _, f := range p.files {
		maps.Copy(env, f.Env)
	}
	return env
}

func builtIn(ref string) bool { return slices.Contains(Names(), ref) }

func choices() string {
	return "give a file's path or one of " + strings.Join(Names(), ", ")
}

func read(ref string) (*file, error) {
	source, err := open(ref)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no such file: %s", choices())
	} else if err != nil {
		return nil, err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	return parse(text)
}

func open(ref string) (fs.File, error) {
	if builtIn(ref) {
		return presets.Files.Open(ref + extension)
	}
	return os.Open(ref)
}
