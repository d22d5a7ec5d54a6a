package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/identity"
	"a13n-sandbox/session"
)

// searchRoots are directories that will be joined into a PATH.
func searchRoots() form[[]string] {
	paths := list(absolutePath())
	return form[[]string]{placeholder: paths.placeholder, parse: func(in input) ([]string, error) {
		given, err := paths.parse(in)
		var roots []string
		for _, root := range given {
			if strings.Contains(root, ":") {
				return nil, fmt.Errorf("%q has a colon, which PATH cannot hold: list each directory by itself", root)
			}
			if !slices.Contains(roots, root) {
				roots = append(roots, root)
			}
		}
		return roots, err
	}}
}

func variableNames() form[[]string] {
	return words(text("NAME", func(name string) error { return checkChildVariable(name, "") }))
}

func shellProfiles() form[[]session.Shell] {
	return list(form[session.Shell]{placeholder: "PROFILE", parse: parseShell})
}

func parseShell(in input) (session.Shell, error) {
	var shell session.Shell
	required := table{
		{key: "profile_id", bind: text("", checkProfileID).to(&shell.ID)},
		{key: "display_name", bind: text("", checkProfileName).to(&shell.DisplayName)},
		{key: "native_executable", bind: absolutePath().to(&shell.Executable)},
		{key: "executable_search_roots", bind: searchRoots().to(&shell.SearchRoots)},
		{key: "max_script_bytes", bind: number[uint64](1, maxCount).to(&shell.MaxScriptBytes)},
	}
	optional := table{
		{key: "fixed_arguments", bind: list(text("", checkCString)).to(&shell.Arguments)},
		{key: "safe_base_environment", bind: object(checkChildVariable).to(&shell.Environment)},
		{key: "allow_login_mode", bind: boolean().to(&shell.AllowLogin)},
	}
	l, err := slices.Concat(required, optional).readObject(in, "", "")
	if err != nil {
		return shell, err
	}
	if err := l.apply(); err != nil {
		return shell, err
	}
	if missing := required.find(func(s *setting) bool { return !s.isSet() }); missing != nil {
		return shell, fmt.Errorf("%s is required", missing.key)
	}
	if len(shell.SearchRoots) == 0 {
		return shell, errors.New("executable_search_roots: must name a directory")
	}
	return shell, nil
}

func checkProfileID(s string) error {
	if len(s) > 128 || !isIdentifier(s, "._-") {
		return errors.New("must have 1 to 128 letters, digits, dots, _ or -")
	}
	return nil
}

func checkProfileName(s string) error {
	if s == "" || len(s) > 256 {
		return errors.New("must have 1 to 256 bytes")
	}
	return checkPrintable(s)
}

func checkChildVariable(name, value string) error {
	switch {
	case !identity.ValidName(name):
		return errors.New("the name cannot be empty, nor contain = or NUL")
	case identity.ReservedName(name):
		return fmt.Errorf("names that start with %s or EIP_ are reserved", variablePrefix)
	default:
		return checkCString(value)
	}
}

// checkCommands reads the disk, so it runs only on the final values, after all sources have been applied.
func (d *draft) checkCommands() error {
	c := &d.Daemon.Sessions.Commands
	full, roots, shells := d.table.of(&c.FullControl), d.table.of(&c.TrustedRoots), d.table.of(&c.Shells)
	const exclusive = "%s offers every program, and %s only some: turn full control off, or empty the list"
	switch {
	case c.FullControl && len(c.TrustedRoots) > 0:
		return fmt.Errorf(exclusive, full.origin, roots.origin)
	case c.FullControl && len(c.Shells) > 0:
		return fmt.Errorf(exclusive, full.origin, shells.origin)
	}
	if err := checkDirectories(c.TrustedRoots); err != nil {
		return fmt.Errorf("%s: %w", roots.origin, err)
	}
	for i, shell := range c.Shells {
		if err := checkShell(shell, c.Shells[:i]); err != nil {
			return fmt.Errorf("%s: item %d: %w", shells.origin, i+1, err)
		}
	}
	return nil
}

func checkShell(shell session.Shell, earlier []session.Shell) error {
	if i := slices.IndexFunc(earlier, func(other session.Shell) bool { return other.ID == shell.ID }); i >= 0 {
		return fmt.Errorf("profile_id: item %d has the same", i+1)
	}
	info, err := os.Stat(shell.Executable)
	if err != nil {
		return fmt.Errorf("native_executable: %w", err)
	}
	if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return fmt.Errorf("native_executable: %s is not an executable file", shell.Executable)
	}
	if err := checkDirectories(shell.SearchRoots); err != nil {
		return fmt.Errorf("executable_search_roots: %w", err)
	}
	return nil
}

func checkDirectories(paths []string) error {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			return fmt.Errorf("%s is not a directory", path)
		}
	}
	return nil
}
