package copying

import (
	"archive/tar"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/nofollow"
)

// maxGitConfigBytes is how much of a new configuration is read.
const maxGitConfigBytes = 1 << 20

// markers are the entries by which Git takes a directory of any name for a repository.
type markers struct{ head, objects, refs, commonDir bool }

func (m *markers) note(name string) {
	switch autorun.Fold(name) {
	case "head":
		m.head = true
	case "objects":
		m.objects = true
	case "refs":
		m.refs = true
	case "commondir":
		m.commonDir = true
	}
}

func (m *markers) noteHere(directory string) {
	for _, name := range []string{"HEAD", "objects", "refs", "commondir"} {
		if exists(hostpath.Join(directory, name)) {
			m.note(name)
		}
	}
}

func (m *markers) complete() bool { return m.head && (m.objects && m.refs || m.commonDir) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// gitDirectories are those that a copy touches.
type gitDirectories struct {
	// isNew has each of them, and tells whether it arrives with the copy.
	isNew map[string]bool
	// pointers are the directories in which a file named .git arrives.
	pointers map[string]bool
	// turned have files already, and would become Git directories. Those files would then be their settings and hooks.
	turned []string
}

// GitDirectoriesAround returns the Git directories, of any name, that files at these paths would lie in or complete.
func GitDirectoriesAround(paths []string) []string {
	files := new(spool)
	for _, path := range paths {
		files.entries = append(files.entries, &entry{path: path, kind: tar.TypeReg})
	}
	g := findGitDirectories([]*parcel{{spool: files}})
	return slices.AppendSeq(g.turned, maps.Keys(g.isNew))
}

func findGitDirectories(parcels []*parcel) gitDirectories {
	g := gitDirectories{isNew: map[string]bool{}, pointers: map[string]bool{}}
	// Markers go by the folded path, since "a/HEAD" and "A/refs" may meet in one directory.
	directories, arriving := map[string]bool{}, map[string]markers{}
	for _, p := range parcels {
		for _, e := range p.entries {
			if name := filepath.Base(e.path); autorun.Fold(name) == ".git" && exists(e.path) {
				g.isNew[e.path] = false
			} else if name == ".git" && e.kind == tar.TypeReg {
				g.pointers[hostpath.Dir(e.path)] = true
			}
			for path := e.path; !hostpath.IsRoot(path) && !directories[path]; path = hostpath.Dir(path) {
				if path != e.path || e.kind == tar.TypeDir {
					directories[path] = true
				}
				var own markers
				if own.note(filepath.Base(path)); own != (markers{}) {
					parent := autorun.Fold(hostpath.Dir(path))
					all := arriving[parent]
					all.note(filepath.Base(path))
					arriving[parent] = all
				}
			}
		}
	}
	for directory := range directories {
		var before markers
		after, name, isHere := arriving[autorun.Fold(directory)], filepath.Base(directory), exists(directory)
		if isHere {
			before.noteHere(directory)
			after.noteHere(directory)
		}
		switch {
		case before.complete(), isHere && autorun.Fold(name) == ".git":
			g.isNew[directory] = false
		case name != ".git" && !after.complete():
		case isHere && !isEmpty(directory):
			g.turned = append(g.turned, directory)
		default:
			g.isNew[directory] = true
		}
	}
	return g
}

func isEmpty(directory string) bool {
	listing, err := nofollow.Current.List(directory)
	if err != nil {
		return false
	}
	defer listing.Close()
	_, err = listing.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// around returns the Git directory that path is or lies in: the outermost that is here already, or else the innermost.
func (g gitDirectories) around(path string) (directory string, isNew bool) {
	for ; !hostpath.IsRoot(path) && len(g.isNew) > 0; path = hostpath.Dir(path) {
		if arrives, found := g.isNew[path]; found && (directory == "" || !arrives) {
			directory, isNew = path, arrives
		}
	}
	return directory, isNew
}

// newTrees returns the directories that would get a .git.
func (g gitDirectories) newTrees() []string {
	trees := slices.Collect(maps.Keys(g.pointers))
	for directory, isNew := range g.isNew {
		if isNew && filepath.Base(directory) == ".git" {
			trees = append(trees, hostpath.Dir(directory))
		}
	}
	return trees
}

// outside returns the path that decides whether a new Git directory may be written, which its own name ".git" does not.
func (g gitDirectories) outside(directory string) string {
	for above := directory; !hostpath.IsRoot(above); above = hostpath.Dir(above) {
		if g.isNew[above] {
			directory = above
		}
	}
	return strings.TrimSuffix(directory, "/.git")
}

// keptInGit are the patterns of what a Git directory needs for its history. A folder stands for all in it.
// Hooks are not among them, nor the to-do list of a rebase, nor whatever names another directory.
var keptInGit = []string{
	"HEAD", "*_HEAD", "AUTO_MERGE", "*_MSG", "*_EDITMSG", "MERGE_MODE", "description", "index", "sharedindex.*", "packed-refs", "shallow",
	"refs", "reftable", "logs", "info/exclude", "info/refs", "info/sparse-checkout", "lfs/objects",
	"objects/[0-9a-f][0-9a-f]", "objects/pack", "objects/info/packs", "objects/info/commit-graph", "objects/info/commit-graphs",
}

// clean decides on an entry of a new Git directory. stripped names what the user loses.
func (g gitDirectories) clean(s *spool, e *entry, directory string) (keep bool, stripped []string, err error) {
	name := strings.TrimPrefix(e.path, directory+"/")
	switch {
	case e.kind == tar.TypeDir:
		return true, nil, nil
	case e.kind == tar.TypeReg && name == "config":
		text, err := io.ReadAll(io.LimitReader(s.content(e), maxGitConfigBytes))
		var keys []string
		e.rewritten, keys = workspace.HarmlessConfig(text, func(worktree string) string { return relativeTo(directory, worktree, g.pointers) })
		for _, key := range keys {
			stripped = append(stripped, e.path+": "+key)
		}
		return true, stripped, err
	case strings.HasPrefix(name, "hooks/") && strings.HasSuffix(name, ".sample"):
		return false, nil, nil
	}
	for ; e.kind == tar.TypeReg && name != "."; name = hostpath.Dir(name) {
		if slices.ContainsFunc(keptInGit, func(pattern string) bool { matches, _ := path.Match(pattern, name); return matches }) {
			return true, nil, nil
		}
	}
	return false, []string{e.path}, nil
}

// cleanPointer reports whether e is a submodule's .git, which names a Git directory of the same copy.
func (g gitDirectories) cleanPointer(s *spool, e *entry) bool {
	const longest = 4096
	text, _ := io.ReadAll(io.LimitReader(s.content(e), longest)) // then it names none
	named, found := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: ")
	named = relativeTo(hostpath.Dir(e.path), named, g.isNew)
	e.rewritten = []byte("gitdir: " + named + "\n")
	return found && named != "" && filepath.Base(e.path) == ".git"
}

// relativeTo returns the shortest way from directory to where a relative path leads, if that is among
// those allowed, or else "". The path as it was written could go through a link.
func relativeTo(directory, path string, allowed map[string]bool) string {
	if target := hostpath.Join(directory, path); !filepath.IsAbs(path) && allowed[target] {
		shortest, _ := hostpath.Rel(directory, target) // both are absolute
		return shortest
	}
	return ""
}
