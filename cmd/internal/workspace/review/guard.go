package review

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/cmd/internal/copying"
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
	InGitDirectory Hold = "git_directory"
)

// Describe words the hold for a list of files.
func (h Hold) Describe() string {
	return map[Hold]string{
		RunUnasked:     "tools run it unasked",
		Credential:     "your own file of that name holds credentials",
		LinkOut:        "it is a link out of the project, or into what is guarded",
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
	// planned has what the changes put at each path of this machine's.
	planned map[string]entry
}

func newGuard(ctx context.Context, b base, f filter, changes []change) (*guard, error) {
	g := &guard{base: b, filter: f, autorun: autorun.NewGuard(b.top()), credentials: map[string]bool{}, planned: map[string]entry{}}
	if len(changes) == 0 {
		return g, nil
	}
	g.autorun.Survey(b.top())
	g.autorun.Look(b.Project)
	credentials, mayMeetCredential := b.Credentials, false
	var paths []string
	for _, c := range changes {
		path := b.hostPath(c.path)
		g.autorun.Look(filepath.Dir(path))
		g.planned[path], paths = c.after, append(paths, path)
		if c.from != "" {
			paths = append(paths, b.hostPath(c.from))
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
	default:
		return ""
	}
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
	if filepath.IsAbs(target) || slices.Contains(names[ups:], "..") || ups > strings.Count(name, "/") {
		return false
	}
	// Each way is where a walk stands, and the names ahead of it. It forks at a link that is both here and planned.
	type way struct {
		at    string
		ahead []string
	}
	ways := []way{{filepath.Dir(path), names}}
	for links := 0; len(ways) > 0; ways = ways[1:] {
		w := ways[0]
		for ; len(w.ahead) > 0; w.ahead = w.ahead[1:] {
			next := filepath.Join(w.at, w.ahead[0])
			here, _ := os.Readlink(next) // empty for what is no link
			if next == path {
				here = "" // it is replaced
			}
			for _, onward := range []string{here, g.planned[next].Target} {
				if onward == "" {
					continue
				} else if links++; links > hostpath.MaxLinks || filepath.IsAbs(onward) {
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
