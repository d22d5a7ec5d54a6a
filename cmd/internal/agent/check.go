package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/netpolicy"
)

const (
	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"
)

func isName(name string) bool {
	return name != "" && name[0] != '-' && name[0] != '.' && strings.Trim(name, lowerCase+upperCase+digits+"-_.") == ""
}

// check finds a profile's mistakes before a sandbox is made for it.
func (p *Profile) check() error {
	if !isName(p.Program) {
		return fmt.Errorf("program: %q is no name of a command: give the name alone, and its arguments in flags", p.Program)
	} else if _, ok := parseVersion(p.Node); !ok && p.Node != "" {
		return fmt.Errorf(`node: %q is no version such as "22.19"`, p.Node)
	}
	return cmp.Or(
		p.Install.check(),
		checkEach("hosts", p.Hosts, netpolicy.CheckHost),
		checkEach("optional_hosts", p.OptionalHosts, netpolicy.CheckHost),
		checkEach("env", slices.Sorted(maps.Keys(p.Env)), checkVariable),
		checkEach("passed", p.Passed, p.checkPassed),
		checkEach("refused", p.Refused, checkVariable),
		checkEach("installed_in", p.InstalledIn, checkPath),
		checkEach("state", p.State, checkPath),
		checkEach("brings", p.Brings, checkHomePath),
		checkEach("moved_by", slices.Sorted(maps.Keys(p.MovedBy)), checkHomePath),
		checkEach("keys", p.Keys, Key.check),
		checkEach("files", p.Files, File.check),
		p.Clean.check(),
	)
}

func checkEach[T any](key string, items []T, check func(T) error) error {
	for _, item := range items {
		if err := check(item); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func checkVariable(name string) error {
	if name == "" || strings.Trim(name, lowerCase+upperCase+digits+"_") != "" {
		// Not quoted: it may be a key.
		return errors.New("a variable is given by its name, of letters, digits and _")
	}
	return nil
}

func (p *Profile) checkPassed(name string) error {
	if slices.ContainsFunc(p.Keys, func(k Key) bool { return k.Variable == name }) {
		return fmt.Errorf("%s is a key, whose value must stay outside", name)
	}
	return checkVariable(name)
}

func checkPath(name string) error {
	if path.IsAbs(name) && name != "/" && path.Clean(name) == strings.TrimSuffix(name, "/") || checkHomePath(name) == nil {
		return nil
	}
	return fmt.Errorf("%q must name something below / or ~/, with no . or .. in it", name)
}

func checkHomePath(name string) error {
	if below, ok := strings.CutPrefix(name, "~"); !ok || below == "/" || path.Clean("/"+below) != strings.TrimSuffix(below, "/") {
		return fmt.Errorf("%q must name something below ~/, with no . or .. in it", name)
	}
	return nil
}

func (i Install) check() error {
	switch {
	case i.NPM != "" && i.Script != "":
		return errors.New("install: give npm or script, and not both")
	case strings.HasPrefix(i.NPM, "-") || strings.ContainsAny(i.NPM, " \t\n"):
		return fmt.Errorf("install: %q is no package such as name@latest", i.NPM)
	}
	return checkEach("install", i.Hosts, netpolicy.CheckHost)
}

func (k Key) check() error {
	if err := checkVariable(k.Variable); err != nil {
		return err
	}
	var err error
	if k.URL != "" {
		_, err = parseService(k.URL)
	} else if k.URLVariable == "" {
		err = errors.New("it needs a url, or a url_variable")
	}
	if k.URLVariable != "" {
		err = cmp.Or(err, checkVariable(k.URLVariable))
	}
	err = cmp.Or(err, checkEach("hosts", k.Hosts, netpolicy.CheckHost),
		checkEach("env", slices.Sorted(maps.Keys(k.Env)), checkVariable), checkEach("files", k.Files, File.check))
	if err != nil {
		return fmt.Errorf("%s: %w", k.Variable, err)
	}
	return nil
}

func (f File) check() error {
	if err := checkPath(f.Path); err != nil {
		return err
	}
	if ways := []string{f.Text, f.Initial, f.Set + f.Defaults}; len(slices.DeleteFunc(ways, func(text string) bool { return text == "" })) != 1 {
		return fmt.Errorf("%s takes text, or initial, or set and defaults", f.Path)
	}
	if _, err := f.appliedTo(nil); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}
