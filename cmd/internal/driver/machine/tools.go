package machine

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/userconfig"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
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

// A toolbox adds the user's tools to a layout.
type toolbox struct {
	*layout
	wish  wish
	found findings
	// include has the credentials that the user asks for.
	include []string
	// home is HOME as the user has it, and realHome is that without links. Both are empty for none.
	home, realHome string

	// shown are the paths that the command gets as tools, as the user knows them.
	shown     []string
	variables map[string]string
}

// showTools returns the paths that it has added, and the variables that tools need. It adds their credentials to found.
func (s *view) showTools(found findings) (shown []string, variables map[string]string, err error) {
	list, err := readToolList()
	if err != nil {
		return nil, nil, err
	}
	w := s.wish
	box := &toolbox{layout: s.layout, wish: w, include: s.Include, found: found, variables: map[string]string{}}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) && w.resolve(home) != "" {
		box.home, box.realHome = filepath.Clean(home), w.resolve(home)
	}
	if err := box.addUsersOwn(); err != nil {
		return nil, nil, err
	}
	for _, listed := range list.Tool {
		box.addListed(listed)
	}
	for _, name := range list.Passed {
		if value := os.Getenv(name); value != "" && (!filepath.IsAbs(value) || s.finds(w, value)) {
			box.variables[name] = value
		}
	}
	return box.shown, box.variables, nil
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
		case b.holdsHidden(source):
			return fmt.Errorf("%s: tools: %q would show a whole home or a temporary directory: name the tool's own folder", userconfig.Path(), entry)
		default:
			b.addWithoutLinks(name)
		}
	}
	for _, name := range links {
		if path, _ := b.pathsOf(name); !b.addWithoutLinks(name) {
			b.note("%s is not shown, since it goes through a link: add what that leads to, to tools in %s", quote.Words(path), quote.Words(userconfig.Path()))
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

func (b *toolbox) holdsHidden(directory string) bool {
	return isSandboxesOwn(directory) || holdsAny(directory, slices.Concat(b.wish.homes, scratchDirectories, []string{b.wish.temporary}))
}

func (b *toolbox) addListed(t tool) {
	installed := false
	for _, pattern := range t.patterns() {
		for _, name := range b.match(pattern) {
			if t.IfOnPath && !b.isOnPath(name) || !b.addWithoutLinks(name) {
				continue
			}
			installed = true
			b.findCredentials(filepath.Join(b.realHome, name), t.Credentials)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		if installed && holdsNoMatch(filepath.Join(b.realHome, name), t.Settings[name]) {
			b.addWithoutLinks(name)
		}
	}
	for name, fallback := range t.Variables {
		// Where the user's own value is hidden, the tool must fail and not use another installation.
		if own := os.Getenv(name); own != "" && (installed || filepath.IsAbs(own) && b.finds(b.wish, own)) {
			b.variables[name] = own
		} else if installed {
			b.variables[name] = b.expand(fallback)
		}
	}
}

func (b *toolbox) isOnPath(name string) bool {
	known, plain := b.pathsOf(name)
	return holdsAny(known, usersPath) || holdsAny(plain, usersPath)
}

func (b *toolbox) findCredentials(directory string, patterns []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(directory), pattern)
		for _, name := range names {
			if path, err := filepath.EvalSymlinks(filepath.Join(directory, name)); err == nil && !slices.Contains(b.include, path) {
				b.found.replacements[path] = nil
			}
		}
	}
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
	if err != nil || source != plain && (!b.finds(b.wish, source) || b.holdsHidden(source)) {
		return false
	}
	return b.add(path, source)
}

// add shows source, which has no link in it, and makes path lead there as it does on the machine.
func (b *toolbox) add(path, source string) bool {
	info, err := os.Stat(source)
	usable := err == nil && (info.Mode().IsRegular() || info.IsDir() && b.wish.canEnter(source))
	if !usable || inAny(b.wish.withheld, source) {
		return false
	}
	before := len(b.mounts)
	if b.show(b.wish, source); b.sourceOf(path) == "" && !b.isInPayload(path) && !b.finds(b.wish, path) {
		b.mounts = append(b.mounts, &eipv1.BindMount{Source: source, Destination: path, ReadOnly: true})
	}
	if len(b.mounts) > before {
		b.shown = append(b.shown, path)
	}
	return true
}

func (b *toolbox) expand(path string) string {
	if name, inHome := strings.CutPrefix(path, "~"); inHome {
		return filepath.Join(b.home, name)
	}
	return filepath.Clean(path)
}
