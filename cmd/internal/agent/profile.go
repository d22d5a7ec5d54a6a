// Package agent starts coding agents in sandboxes. All that it knows of any one of them is in that agent's profile.
//
//	Load ──▶ Profile ──Choose──▶ Agent ──AddTo──▶ Spec
//	                               └─────Prepare──▶ Command
package agent

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/tomlfile"
	"a13n-sandbox/cmd/internal/userconfig"
)

//go:embed profiles/*.toml
var builtIn embed.FS

const profileSuffix = ".toml"

// ErrUnknown is in the chain of Load's error for a name that no profile has.
var ErrUnknown = errors.New("there is no agent")

// A Profile is one agent's file. docs/agents.md explains each key.
// A path in it that starts with ~/ lies in the sandbox's home, but where a field says otherwise.
type Profile struct {
	Name string `toml:"-"`
	// Path is that of the user's own file, and empty for a built-in profile.
	Path string `toml:"-"`

	// Extends names the built-in profile that has the keys which this one leaves out.
	Extends     string `toml:"extends"`
	Description string `toml:"description"`

	Program string `toml:"program"`
	// InstalledIn are folders of the user's own in which Program may be, although they are not on the PATH.
	InstalledIn []string `toml:"installed_in"`
	// Node is the oldest version that installs and runs the agent.
	Node    string  `toml:"node"`
	Install Install `toml:"install"`

	// Flags come first among the arguments, unless those have one of the Subcommands. Its own flags then follow it.
	Flags       []string            `toml:"flags"`
	Subcommands map[string][]string `toml:"subcommands"`

	Hosts []string `toml:"hosts"`
	// OptionalHosts are those that the agent asks for and works without.
	OptionalHosts []string `toml:"optional_hosts"`
	Keys          []Key    `toml:"keys"`
	// AllKeys takes every key that is set, and not only the first.
	AllKeys bool `toml:"all_keys"`
	// KeyHelp ends the error for a user who has set no key.
	KeyHelp string `toml:"key_help"`

	Env map[string]string `toml:"env"`
	// Passed are variables of the user's that the agent gets too.
	Passed []string `toml:"passed"`
	// Refused are variables with which the user asks for a service that the profile cannot provide.
	Refused []string `toml:"refused"`

	Files []File `toml:"files"`
	// State is what steps leave out.
	State []string `toml:"state"`
	// Brings are copied from the user's home to the sandbox's.
	Brings []string `toml:"brings"`
	// MovedBy has, for a folder in the user's home, the variable that puts it elsewhere.
	MovedBy map[string]string `toml:"moved_by"`

	Clean Clean `toml:"clean"`
}

// An Install says how to get an agent that a sandbox lacks.
type Install struct {
	// NPM is a package with its version or tag.
	NPM string `toml:"npm"`
	// Script, in place of NPM, is for /bin/sh, and puts the program in $PREFIX/bin.
	Script string `toml:"script"`
	// Hosts are all that Script reaches. With none it reaches every public host.
	Hosts []string `toml:"hosts"`
}

// A Key is one way to pay for the agent's model.
type Key struct {
	Variable string `toml:"variable"`
	// URL is that of the service which gets the key, unless the user's URLVariable has another.
	URL         string `toml:"url"`
	URLVariable string `toml:"url_variable"`
	// Hosts get the key too, while URL is in use.
	Hosts []string `toml:"hosts"`
	// Login tells where to get a token, and lets the user save one. Each such token starts with Prefix.
	Login  string `toml:"login"`
	Prefix string `toml:"prefix"`
	// In these two, {{key}}, {{key_tail}} and {{url}} are filled in.
	Env   map[string]string `toml:"env"`
	Files []File            `toml:"files"`
}

// A File is one that the agent finds at each start. Set and Defaults are in the file's own format, JSON or TOML.
type File struct {
	Path string `toml:"path"`
	// Text is the whole file.
	Text string `toml:"text"`
	// Initial is the whole file, if there is none.
	Initial string `toml:"initial"`
	// Set is merged into what the file has.
	Set string `toml:"set"`
	// Defaults are too, but give way to it.
	Defaults string `toml:"defaults"`
}

const (
	aString = "a string"
	aList   = "a list of strings"
	aTable  = "a table of strings"
)

var format = tomlfile.Format{Name: "a profile", Shapes: map[string]string{
	"extends": aString, "description": aString, "program": aString, "installed_in": aList, "node": `a version in quotes, such as "22.19"`,
	"install": "a table with npm, or with script and hosts", "flags": aList, "subcommands": "a table of lists of strings",
	"hosts": aList, "optional_hosts": aList, "all_keys": "true or false", "key_help": aString,
	"env": aTable, "passed": aList, "refused": aList, "state": aList, "brings": aList, "moved_by": aTable,
	"keys":  "tables headed [[keys]], with variable, url, url_variable, hosts, login, prefix, env and files",
	"clean": "the keys that docs/probes.md lists, each in the form given there",
	"files": "tables headed [[files]], with path, and text, initial, set or defaults",
}}

// Directory returns where the user's own profiles are, or "" for a user without a home.
func Directory() string {
	if config := userconfig.Path(); config != "" {
		return filepath.Join(filepath.Dir(config), "agents")
	}
	return ""
}

// Names lists the built-in profiles and the user's own, in order.
func Names() (names []string) {
	entries, _ := builtIn.ReadDir("profiles")
	own, _ := os.ReadDir(Directory()) // Load tells of one that cannot be read
	for _, entry := range append(entries, own...) {
		if name, isProfile := strings.CutSuffix(entry.Name(), profileSuffix); isProfile && isName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Load returns the user's own profile of that name, or else the built-in one. No project has a say in it.
func Load(name string) (*Profile, error) {
	if directory := Directory(); directory != "" && isName(name) {
		path := filepath.Join(directory, name+profileSuffix)
		switch p, err := loadOwn(path); {
		case err == nil:
			p.Name, p.Path = name, path
			return p, nil
		case !userconfig.IsAbsent(err):
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return loadBuiltIn(name)
}

func loadBuiltIn(name string) (*Profile, error) {
	text, err := fs.ReadFile(builtIn, "profiles/"+name+profileSuffix)
	if err != nil {
		return nil, fmt.Errorf("%w named %q: choose among %s", ErrUnknown, name, strings.Join(Names(), ", "))
	}
	p := &Profile{Name: name}
	return p, format.Decode(text, p)
}

func loadOwn(path string) (*Profile, error) {
	text, err := userconfig.ReadOwn(path)
	if err != nil {
		return nil, err
	}
	p := new(Profile)
	if err := format.Decode(text, p); err != nil || p.Extends == "" {
		return p, cmp.Or(err, p.check())
	}
	base, err := loadBuiltIn(p.Extends)
	if err != nil {
		return nil, fmt.Errorf("extends: %q is no built-in profile", p.Extends)
	}
	if p.Install.NPM != "" || p.Install.Script != "" {
		base.Install = Install{}
	}
	// The decoder would keep fields of the tables that it replaces.
	files, keys, clean := base.Files, base.Keys, base.Clean.takeTables()
	base.Files, base.Keys = nil, nil
	if err := format.Decode(text, base); err != nil {
		return nil, err
	}
	if base.Files = slices.Concat(files, p.Files); p.Keys == nil {
		base.Keys = keys
	}
	base.Clean.inherit(clean)
	return base, base.check()
}
