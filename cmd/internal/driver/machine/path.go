package machine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/usertools"
)

// commandPath returns the user's PATH, less what the command cannot reach.
func (s *view) commandPath() string {
	var kept []string
	for _, entry := range usertools.Path {
		if !filepath.IsAbs(entry) {
			kept = append(kept, entry)
			continue
		}
		entry = usertools.EntryIn(s, entry)
		if s.standInForEnvironment(entry) && !slices.Contains(kept, s.furniture) {
			kept = append(kept, s.furniture)
		}
		if s.finds(s.wish, entry) {
			kept = append(kept, entry)
		}
	}
	if !slices.ContainsFunc(kept, filepath.IsAbs) {
		return usertools.SystemPath
	}
	return strings.Join(kept, ":")
}

// standInForEnvironment adds programs that fail, if bin is that of a Python environment which cannot
// run in the sandbox. Without them, the search of PATH would go on to the system's Python.
func (s *view) standInForEnvironment(bin string) bool {
	top, python := filepath.Dir(filepath.Clean(bin)), filepath.Join(bin, "python")
	isVirtual := exists(top + "/pyvenv.cfg")
	if !isVirtual && !exists(top+"/conda-meta") || !exists(python) || s.finds(s.wish, python) {
		return false
	}
	message := fmt.Sprintf("a13n-sandbox: the active Python environment cannot run: %s; or deactivate it", s.explainHidden(python))
	script := "#!/bin/sh\nprintf '%s\\n' '" + strings.ReplaceAll(message, "'", `'\''`) + "' >&2\nexit 127\n"
	programs, _ := os.ReadDir(bin) // python is covered even if it cannot be listed
	s.furnish("python", script)
	for _, program := range programs {
		// Conda's also has programs such as openssl, for which the system's will do.
		name := program.Name()
		if isProgram(filepath.Join(bin, name)) && (isVirtual || strings.HasPrefix(name, "py") || strings.HasPrefix(name, "pip")) {
			s.furnish(name, script)
		}
	}
	return true
}

// programOutside returns what the command's program is on the machine, or "".
func (s *view) programOutside() string {
	name := s.Argv[0]
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, entry := range usertools.Path {
			if filepath.IsAbs(entry) {
				candidates = append(candidates, filepath.Join(entry, name))
			}
		}
	} else {
		candidates[0] = sandbox.Resolve(sandbox.Resolve(cmp.Or(s.wish.current, "/"), s.Workdir), name)
	}
	if i := slices.IndexFunc(candidates, isProgram); i >= 0 {
		return candidates[i]
	}
	return ""
}

// hiddenProgram says why the command cannot be what it is outside, or returns "".
func (s *view) hiddenProgram() string {
	program := s.programOutside()
	if program == "" || s.finds(s.wish, program) || s.finds(s.wish, filepath.Join(s.wish.resolve(filepath.Dir(program)), filepath.Base(program))) {
		return ""
	}
	switch name := s.Argv[0]; {
	case !strings.Contains(name, "/") || s.shows(program):
	case s.Narrow: // an agent must not learn what the machine has at a path of its choice
		return ""
	case filepath.IsLocal(name):
		return fmt.Sprintf("%s is hidden in the sandbox: copy it in with --payload %s", quote.Words(program), quote.Words(name))
	}
	return s.explainHidden(program)
}

// noteOtherProgram tells of a bare name that is one program outside, and another in the sandbox.
func (s *view) noteOtherProgram(searched []string) {
	name := s.Argv[0]
	if strings.Contains(name, "/") || s.furnishings[name] != "" {
		return
	}
	why := s.hiddenProgram()
	for _, entry := range searched {
		if other := filepath.Join(entry, name); why != "" && s.finds(s.wish, other) {
			s.note("running %s, since %s", quote.Words(other), why)
			return
		}
	}
}

// explainHidden says what keeps the command from a program of the machine's, and how to show it.
func (s *view) explainHidden(program string) string {
	problem, missing := quote.Words(program)+" is hidden in the sandbox", filepath.Dir(program)
	if target, _ := hostpath.Follow(program); target != program && !s.finds(s.wish, target) && s.finds(s.wish, missing) {
		problem, missing = fmt.Sprintf("%s leads to %s, which is hidden in the sandbox", quote.Words(program), quote.Words(target)), filepath.Dir(target)
	}
	// An installation is the folder above bin, unless that is a home or a dot-folder of one.
	if top := filepath.Dir(missing); filepath.Base(missing) == "bin" && !slices.Contains(s.wish.homes, top) &&
		(!strings.HasPrefix(filepath.Base(top), ".") || exists(top+"/pyvenv.cfg")) {
		missing = top
	}
	if slices.Contains(s.wish.homes, missing) || isSandboxesOwn(missing) {
		missing, _ = hostpath.Follow(program)
	}
	return fmt.Sprintf("%s: to show it, add %q to tools in %s", problem, missing, quote.Words(userconfig.Path()))
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
