//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/cmd/internal/usertools"
)

// hostAccount is the only one of a host. Its name and its home are those of a preset's.
const hostAccount = "sandbox"

// The parts of a host's upper directory.
const (
	homePart    = "home"
	tmpPart     = "tmp"
	varTmpPart  = "var-tmp"
	standInPart = "bin"
)

func shimsPart(index int) string { return fmt.Sprint("shims-", index) }

// standInPath has the programs that only say why they cannot work.
const standInPath = "/run/a13n-sandbox/bin"

const sudoStandIn = `#!/bin/sh
echo "sudo: a sandbox of --image host has no root: install into \$HOME, or make a sandbox with --preset" >&2
exit 1
`

// A host is the root of [sandbox.HostImage]: what it has of the user's, beside the system's files.
// It is settled when the sandbox is made, so a later start does not depend on who causes it.
type host struct {
	// Home is the sandbox's own.
	Home        string                  `json:"home"`
	Tools       []shown                 `json:"tools,omitempty"`
	Credentials []usertools.Credentials `json:"credentials,omitempty"`
	// Shims are directories among the Tools, of each of which the sandbox has its own copy.
	Shims []string `json:"shims,omitempty"`
	// Homes are the machine's, which may lie among the system's files.
	Homes     []string          `json:"hidden_homes"`
	Variables map[string]string `json:"variables"`
	Notes     []string          `json:"notes,omitempty"`
}

// surveyHost changes nothing.
func surveyHost(data string) (*host, error) {
	view := newHostView(nil, usertools.Path, data)
	system := len(view.mounts)
	needs, err := usertools.AddTo(view)
	if err != nil {
		return nil, err
	}
	h := &host{
		Home: "/home/" + hostAccount, Tools: view.mounts[system:], Credentials: needs.Credentials,
		Homes: view.homes, Variables: needs.Variables, Notes: needs.Notes,
	}
	h.Shims = slices.DeleteFunc(needs.Shims, func(shims string) bool { return !isUsable(shims) || !utf8.ValidString(shims) })
	// The user may have that very home, whose tools would cover the places for the sandbox's own.
	for view.leadsToMount(h.Home) {
		h.Home += "_"
	}
	path := []string{h.Home + "/.local/bin", h.Home + "/.cargo/bin", h.Home + "/go/bin", standInPath}
	for _, entry := range slices.Concat(usertools.Path, filepath.SplitList(usertools.SystemPath)) {
		if !filepath.IsAbs(entry) {
			continue
		}
		if entry = usertools.EntryIn(view, entry); view.Finds(entry) && utf8.ValidString(entry) && !slices.Contains(path, entry) {
			path = append(path, entry)
		}
	}
	shell := "/bin/sh"
	if view.Finds("/bin/bash") {
		shell = "/bin/bash"
	}
	maps.Copy(h.Variables, map[string]string{
		"HOME": h.Home, "USER": hostAccount, "LOGNAME": hostAccount, "SHELL": shell, "PATH": strings.Join(path, ":"),
		// With these, npm and pip install into HOME, as go and cargo do by themselves.
		"NPM_CONFIG_PREFIX": h.Home + "/.local", "PIP_BREAK_SYSTEM_PACKAGES": "1",
	})
	return h, nil
}

func (h *host) facts() []sandbox.Fact {
	facts := []sandbox.Fact{
		{Subject: "root", Text: "this machine's programs in /usr and /opt, and what all may read in /etc, read-only"},
		{Subject: "account", Text: fmt.Sprintf("%s, with its own home %s and no sudo", hostAccount, h.Home)},
	}
	var tools []string
	for _, tool := range h.Tools {
		tools = append(tools, tool.Place)
	}
	if tools != nil {
		facts = append(facts, sandbox.Fact{Subject: "your tools, read-only", Text: quote.Words(tools...)})
	}
	for _, note := range h.Notes {
		facts = append(facts, sandbox.Fact{Subject: "note", Text: note})
	}
	return facts
}

// chooseHost settles the draft's root, and makes the directories in which its commands can write.
func (d *draft) chooseHost(ctx context.Context) error {
	h, err := surveyHost(d.driver.data)
	if err != nil {
		return err
	}
	d.Root = root{Host: h, Account: envd.Account{UID: userns.UserID, GID: userns.UserID}}
	upper := newFiles{d.generation().path(launch.Upper), d.Mapping}
	err = cmp.Or(
		upper.directory("", 0o755), upper.directory(tmpPart, 0o777|fs.ModeSticky), upper.directory(varTmpPart, 0o777|fs.ModeSticky),
		upper.directory(homePart+"/.local/bin", 0o755), upper.directory(homePart+"/.local/lib", 0o755),
		upper.file(standInPart+"/sudo", sudoStandIn, 0o755))
	for i, shims := range h.Shims {
		err = cmp.Or(err, upper.copyScripts(shims, shimsPart(i)))
	}

	// pip installs into the user base, so that must be the sandbox's own. The user's packages are found through it.
	if base := h.Variables["PYTHONUSERBASE"]; filepath.IsAbs(base) {
		sites, _ := fs.Glob(os.DirFS(base), "lib/python3*/site-packages")
		for _, site := range sites {
			err = cmp.Or(err, upper.file(filepath.Join(homePart, ".local", site, "users-own.pth"), filepath.Join(base, site)+"\n", 0o644))
		}
	}
	delete(h.Variables, "PYTHONUSERBASE")
	maps.Copy(h.Variables, usertools.Locale(ctx))
	maps.DeleteFunc(h.Variables, func(_, value string) bool { return !utf8.ValidString(value) })
	return err
}

// newFiles are made in a directory that no command has had yet, for the root of mapping, whatever the umask.
type newFiles struct {
	top     string
	mapping userns.Mapping
}

// directory makes the missing parents too.
func (n newFiles) directory(name string, mode fs.FileMode) error {
	path := filepath.Join(n.top, name)
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrNotExist) && path != n.top {
		err = cmp.Or(n.directory(filepath.Dir(name), 0o755), os.Mkdir(path, 0o700))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return cmp.Or(err, os.Chmod(path, mode), n.mapping.Give(path))
}

func (n newFiles) file(name, text string, mode fs.FileMode) error {
	path := filepath.Join(n.top, name)
	return cmp.Or(n.directory(filepath.Dir(name), 0o755), os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode), n.mapping.Give(path))
}

// copyScripts makes the directory name, with each script in from that all may read.
func (n newFiles) copyScripts(from, name string) error {
	entries, err := os.ReadDir(from)
	err = cmp.Or(err, n.directory(name, 0o755))
	for _, entry := range entries {
		if info, gone := entry.Info(); gone != nil || !info.Mode().IsRegular() || info.Mode()&0o005 != 0o005 {
			continue
		}
		if text, gone := os.ReadFile(filepath.Join(from, entry.Name())); gone == nil {
			err = cmp.Or(err, n.file(filepath.Join(name, entry.Name()), string(text), 0o755))
		}
	}
	return err
}
