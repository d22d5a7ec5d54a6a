// Package usertools finds the user's own tools, for a sandbox that shows this machine's programs and not the user's home.
// They come from tools.toml and from the user's settings. Nothing in a project, and no link or PATH entry, adds to them.
package usertools

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/proto/subpath"
)

// A View is a sandbox's file system in the making.
type View interface {
	// Finds reports whether a command gets to something by an absolute path.
	Finds(path string) bool
	// HoldsHidden reports whether directory is or holds one that is never shown whole, such as a home.
	HoldsHidden(directory string) bool
	// Show adds source, which has no link in it, read-only, and makes path lead there as it does on the machine.
	// It reports whether a command can use it.
	Show(path, source string) bool
}

// Needs are what goes with the tools that a View has been given.
type Needs struct {
	// Variables lead them to their files.
	Variables map[string]string
	// Credentials lie among them, and must be masked.
	Credentials []Credentials
	// Shims are directories among them that must be writable for an install to succeed.
	Shims []string
	// Notes tell the user of settings that had no effect.
	Notes []string
}

// Credentials are the files that match Pattern in Directory.
type Credentials struct {
	Directory string `json:"directory"`
	Pattern   string `json:"pattern"`
}

// Paths returns those that exist now, with their links resolved.
func (c Credentials) Paths() (paths []string) {
	names, _ := fs.Glob(os.DirFS(c.Directory), c.Pattern)
	for _, name := range names {
		if path, err := filepath.EvalSymlinks(filepath.Join(c.Directory, name)); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// A toolbox adds the user's tools to a View.
type toolbox struct {
	View
	Needs
	// home is HOME as the user has it, and realHome is that without links. Both are empty for none.
	home, realHome string
}

// AddTo shows view each tool that is installed.
func AddTo(view View) (Needs, error) {
	list, err := readToolList()
	if err != nil {
		return Needs{}, err
	}
	b := &toolbox{View: view, Needs: Needs{Variables: map[string]string{}}}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) && resolveDirectory(home) != "" {
		b.home, b.realHome = filepath.Clean(home), resolveDirectory(home)
	}
	if err := b.addUsersOwn(); err != nil {
		return Needs{}, err
	}
	for _, listed := range list.Tool {
		b.addListed(listed)
	}
	for _, name := range list.Passed {
		if value := os.Getenv(name); value != "" && (!filepath.IsAbs(value) || view.Finds(value)) {
			b.Variables[name] = value
		}
	}
	return b.Needs, nil
}

// addUsersOwn follows no link to what is hidden: an entry may lie in a project, which could then point it anywhere.
func (b *toolbox) addUsersOwn() error {
	config, err := userconfig.Load()
	// After su, HOME can be that of another account.
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	var links []string
	for _, entry := range config.Tools {
		name := filepath.Clean(entry)
		if b.home != "" && subpath.Within(b.home, b.expand(entry)) {
			name, _ = filepath.Rel(b.home, b.expand(entry)) // both are absolute
		}
		_, plain := b.pathsOf(name)
		switch source, err := filepath.EvalSymlinks(plain); {
		case err != nil || !filepath.IsAbs(plain): // one file may serve several machines
		case source != plain:
			links = append(links, name)
		case b.HoldsHidden(source):
			return fmt.Errorf("%s: tools: %q would show a whole home or a temporary directory: name the tool's own folder", userconfig.Path(), entry)
		default:
			b.addWithoutLinks(name)
		}
	}
	for _, name := range links {
		if path, _ := b.pathsOf(name); !b.addWithoutLinks(name) {
			b.Notes = append(b.Notes, fmt.Sprintf("%s is not shown, since it goes through a link: add what that leads to, to tools in %s",
				quote.Words(path), quote.Words(userconfig.Path())))
		}
	}
	return nil
}

// pathsOf returns a tool's path as the user knows it, and with no link in the home's part of it. name is absolute, or in the home.
func (b *toolbox) pathsOf(name string) (known, plain string) {
	if filepath.IsAbs(name) {
		return name, name
	}
	return filepath.Join(b.home, name), filepath.Join(b.realHome, name)
}

func (b *toolbox) addListed(t tool) {
	installed := false
	for _, pattern := range t.patterns() {
		for _, name := range b.match(pattern) {
			if t.IfOnPath && !b.isOnPath(name) || !b.addWithoutLinks(name) {
				continue
			}
			installed = true
			if t.Shims != "" {
				b.Shims = append(b.Shims, filepath.Join(b.realHome, name, t.Shims))
			}
			for _, pattern := range t.Credentials {
				b.Credentials = append(b.Credentials, Credentials{filepath.Join(b.realHome, name), pattern})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		if installed && holdsNoMatch(filepath.Join(b.realHome, name), t.Settings[name]) {
			b.addWithoutLinks(name)
		}
	}
	for name, fallback := range t.Variables {
		// Where the user's own value is hidden, the tool must fail and not use another installation.
		if own := os.Getenv(name); own != "" && (installed || filepath.IsAbs(own) && b.Finds(own)) {
			b.Variables[name] = own
		} else if installed {
			b.Variables[name] = b.expand(fallback)
		}
	}
}

func (b *toolbox) isOnPath(name string) bool {
	known, plain := b.pathsOf(name)
	return slices.ContainsFunc(Path, func(entry string) bool { return subpath.Within(known, entry) || subpath.Within(plain, entry) })
}

func holdsNoMatch(file, expression string) bool {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	text, err := os.ReadFile(file)
	return err == nil && !regexp.MustCompile(expression).Match(text)
}

// match returns absolute paths for an absolute pattern, and otherwise names in the home.
func (b *toolbox) match(pattern string) (names []string) {
	if filepath.IsAbs(pattern) {
		names, _ = filepath.Glob(pattern) // a test checks the patterns
	} else if b.home != "" {
		names, _ = fs.Glob(os.DirFS(b.realHome), pattern)
	}
	return names
}

// addWithoutLinks follows a link only to what the command sees anyway.
func (b *toolbox) addWithoutLinks(name string) bool {
	path, plain := b.pathsOf(name)
	source, err := filepath.EvalSymlinks(plain)
	if err != nil || source != plain && (!b.Finds(source) || b.HoldsHidden(source)) {
		return false
	}
	return b.Show(path, source)
}

func (b *toolbox) expand(path string) string {
	if name, inHome := strings.CutPrefix(path, "~"); inHome {
		return filepath.Join(b.home, name)
	}
	return filepath.Clean(path)
}
