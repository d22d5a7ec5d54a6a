package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/subpath"
)

// CheckInclude refuses a value of --include that is neither a path nor a pattern.
func CheckInclude(values []string) error {
	for _, value := range values {
		if value == "" {
			return errors.New("--include needs a path or a pattern")
		}
		if _, err := path.Match(value, ""); err != nil {
			return fmt.Errorf("--include %q: %w", value, err)
		}
	}
	return nil
}

// includes are the files that the user asks for although they hold credentials or are ignored.
type includes struct {
	// directory is the project's.
	directory string
	// paths are absolute.
	paths    map[string]bool
	patterns []string
}

func newIncludes(directory string, values []string) (includes, error) {
	in := includes{directory: directory, paths: map[string]bool{}}
	for _, value := range values {
		value = hostpath.Clean(value)
		if strings.ContainsAny(value, `*?[\`) {
			in.patterns = append(in.patterns, value)
		}
		in.paths[absoluteFrom(directory, value)] = true
		// As the shell completes it: from the current directory, and perhaps through a link.
		if typed, err := hostpath.Abs(value); err == nil {
			in.paths[hostpath.Join(realPath(hostpath.Dir(typed)), filepath.Base(typed))] = true
		}
	}
	return in, CheckInclude(values)
}

// has reports whether file, or a directory of the project that holds it, was asked for.
func (in includes) has(file string) bool {
	for ; !hostpath.IsRoot(file); file = hostpath.Dir(file) {
		if in.paths[file] {
			return true
		} else if file == in.directory {
			break
		}
		name, inside := subpath.Name(in.directory, file)
		for _, pattern := range in.patterns {
			subject := name
			if filepath.IsAbs(pattern) {
				subject = file
			} else if !strings.Contains(pattern, "/") {
				subject = filepath.Base(file)
			}
			if ok, _ := path.Match(pattern, subject); ok {
				return true
			}
		}
		if !inside {
			break
		}
	}
	return false
}

// hasBelow reports whether something in directory was asked for.
func (in includes) hasBelow(directory string) (found bool) {
	for path := range in.paths {
		if subpath.Within(directory, path) && exists(path) {
			return true
		}
	}
	if in.patterns != nil {
		_ = filepath.WalkDir(directory, func(path string, _ fs.DirEntry, _ error) error { // what cannot be read is not taken
			if found = in.has(filepath.ToSlash(path)); found {
				return fs.SkipAll
			}
			return nil
		})
	}
	return found
}
