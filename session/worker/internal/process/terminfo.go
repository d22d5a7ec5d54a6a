package process

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/identity"
)

// withKnownTerm replaces a TERM that has no terminfo entry here, with which full-screen programs refuse to start.
func withKnownTerm(entries []string) []string {
	env := identity.ParseEnvironment(entries)
	name := env["TERM"]
	if name == "" || name == defaultTerm || name == "dumb" {
		return entries
	}
	directories := slices.Concat(
		[]string{env["TERMINFO"], filepath.Join(env["HOME"], ".terminfo")}, strings.Split(env["TERMINFO_DIRS"], ":"),
		[]string{"/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo", "/usr/lib/terminfo", "/usr/local/share/terminfo"})
	for _, directory := range directories {
		if _, err := os.Stat(filepath.Join(directory, name[:1], name)); err == nil && filepath.IsAbs(directory) {
			return entries
		}
	}
	env["TERM"] = defaultTerm
	return env.Entries()
}
