package review

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/hostnames"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/subpath"
)

// A Hold is why a change is not written.
type Hold string

// The holds. The user lifts any but the last by naming the file.
const (
	RunUnasked     Hold = "run_unasked"
	Credential     Hold = "credential"
	LinkOut        Hold = "link_out"
	Unignores      Hold = "unignores"
	InGitDirectory Hold = "git_directory"
)

// Describe words the hold for a list of files.
func (h Hold) Describe() string {
	return map[Hold]string{
		RunUnasked:     "tools run it unasked",
		Credential:     "your own file of that name holds credentials",
		LinkOut:        "it is a link out of the project, or into what is guarded",
		Unignores:      "it takes back an ignore rule, which keeps your files out of the sandbox",
		InGitDirectory: "it is part of a Git directory or submodule",
	}[h]
}

// A Held change was not written.
type Held struct {
	Path string `json:"path"`
	Hold Hold   `json:"hold"`
}

// A guard decides which changes may be written to the project. It goes by the user's files, and only reads.
type guard struct {
	base    base
	filter  filter
	autorun *autorun.Guard
	// gitDirectories are those that there are, or would be after the changes.
	gitDirectories []string
	// credentials are folded.
	credentials map[string]bool
	// unignoring has the paths of the changes that take back an ignore rule.
	unignoring map[string]bool
	// planned has the targets of the links that the changes put at each folded path of this machine's.
	planned map[string][]string
}

func newGuard(ctx context.Context, v *view, f filter, changes []change) (*guard, error) {
	b := v.base
	g := &guard{base: b, filter: f, autorun: autorun.NewGuard(b.top()), credentials: map[string]bool{}, planned: map[string][]string{}, unignoring: map[string]bool{}}
	if len(changes) == 0 {
		return g, nil
	}
	g.autorun.Survey(b.top())
	g.autorun.Look(b.Project)
	credentials, mayMeetCredential := b.Credentials, false
	var paths []string
	for _, c := range changes {
		if hostnames.CheckPath(c.path) != nil {
			continue // it has no path on this machine, and a merge refuses it
		}
		path := b.hostPath(c.path)
		g.autorun.Look(hostpath.Dir(path))
		if paths = append(paths, path); c.after.Kind == symlink {
			g.planned[autorun.Fold(path)] = append(g.planned[autorun.Fold(path)], c.after.Target)
		}
		if c.from != "" {
			paths, g.unignoring[c.from] = append(paths, b.hostPath(c.from)), filepath.Base(c.from) == ignoreFile
		}
		if filepath.Base(c.path) == ignoreFile {
			var err error
			if g.unignoring[c.path], err = unignores(ctx, v.contents, c); err != nil {
				return nil, err
			}
		}
		if (c.from != "" || !c.before.exists()) && exists(path) || c.after.Kind == symlink {
			mayMeetCredential = true
		}
	}
	g.gitDirectories = slices.DeleteFunc(copying.GitDirectoriesAround(paths), func(path string) bool { return !subpath.Within(b.top(), path) })
	if mayMeetCredential { // the user may have made one since the copy
		surveyed, err := workspace.Survey(ctx, b.Project, workspace.Options{})
		if err != nil {
			return nil, err
		}
		credentials = slices.Concat(credentials, surveyed.Credentials)
	}
	for _, name := range credentials {
		g.credentials[autorun.Fold(b.hostPath(name))] = true
	}
	return g, nil
}

// holds returns "" for a change that may be written. A rename is held as a whole.
func (g *guard) holds(c change) Hold {
	if c.from != "" {
		if hold := g.holds(change{path: c.from, before: c.before}); hold != "" {
			return hold
		}
		c.before = entry{}
	}
	path := g.base.hostPath(c.path)
	_, isRun := g.autorun.Covers(path, c.before.Kind == symlink || c.after.Kind == symlink)
	switch {
	case hostnames.CheckPath(c.path) != nil:
		return ""
	case g.isInGit(path):
		return InGitDirectory
	case g.filter.names(c.path):
		return ""
	case isRun:
		return RunUnasked
	case !c.before.exists() && g.credentials[autorun.Fold(path)]:
		return Credential
	case c.after.Kind == symlink && !g.staysIn(path, c.after.Target):
		return LinkOut
	case g.unignoring[c.path]:
		return Unignores
	default:
		return ""
	}
}

const ignoreFile = ".gitignore"

// unignores reports whether a change does more than add rules that ignore.
func unignores(ctx context.Context, contents *library, c change) (bool, error) {
	if c.from != "" {
		c.before = entry{}
	}
	var rules [2][]string
	for i, e := range []entry{c.before, c.after} {
		if e.Kind != regular {
			continue
		} else if e.Size > maxTextBytes {
			return true, nil
		} else if err := contents.fetch(ctx, e); err != nil {
			return false, err
		}
		text, err := contents.read(ctx, e)
		if err != nil {
			return false, err
		}
		rules[i] = slices.DeleteFunc(strings.Split(strings.ReplaceAll(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n", "\n"), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	}
	unmet := rules[0]
	for _, rule := range rules[1] {
		if len(unmet) > 0 && unmet[0] == rule {
			unmet = unmet[1:]
		} else if rule[0] == '!' {
			return true, nil
		}
	}
	return len(unmet) > 0, nil
}

func (g *guard) isInGit(path string) bool {
	name, _ := subpath.Name(g.base.top(), path)
	return isInDotGit(name) || slices.ContainsFunc(g.gitDirectories, func(directory string) bool { return subpath.Within(directory, path) })
}

// staysIn reports whether a link leads to an ordinary place in the project, whichever of the other changes are made.
func (g *guard) staysIn(path, target string) bool {
	// Where ".." leads after a name depends on whether that name is a link, which a later apply can change.
	names := slices.DeleteFunc(strings.Split(target, "/"), func(name string) bool { return name == "" || name == "." })
	ups := slices.IndexFunc(append(slices.Clip(names), ""), func(name string) bool { return name != ".." })
	name, _ := subpath.Name(g.base.Project, path)
	if isRooted(target) || slices.Contains(names[ups:], "..") || ups > strings.Count(name, "/") {
		return false
	}
	// Each way is where a walk stands, and the names ahead of it. It forks at a link that is both here and planned.
	type way struct {
		at    string
		ahead []string
	}
	ways := []way{{hostpath.Dir(path), names}}
	for links := 0; len(ways) > 0; ways = ways[1:] {
		w := ways[0]
		for ; len(w.ahead) > 0; w.ahead = w.ahead[1:] {
			next := hostpath.Join(w.at, w.ahead[0])
			here, _ := os.Readlink(next) // empty for what is no link
			if next == path {
				here = "" // it is replaced
			}
			for _, onward := range append([]string{filepath.ToSlash(here)}, g.planned[autorun.Fold(next)]...) {
				if onward == "" {
					continue
				} else if links++; links > hostpath.MaxLinks || isRooted(onward) {
					return false
				}
				ways = append(ways, way{w.at, append(strings.Split(onward, "/"), w.ahead[1:]...)})
			}
			if w.at = next; !subpath.Within(g.base.Project, w.at) {
				return false
			}
		}
		if _, isRun := g.autorun.Covers(w.at, false); isRun || g.isInGit(w.at) || g.credentials[autorun.Fold(w.at)] {
			return false
		}
	}
	return true
}

// isRooted reports whether a link's target starts elsewhere than in the link's directory, in the sandbox or on this machine.
func isRooted(target string) bool {
	return strings.HasPrefix(target, "/") || filepath.VolumeName(target) != ""
}
