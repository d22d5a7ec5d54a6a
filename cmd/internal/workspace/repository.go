package workspace

import (
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/subpath"
)

// A repository is where Git keeps the data of one working tree. The paths are absolute, without links.
type repository struct {
	// own has HEAD and the index.
	own string
	// common has the objects, the branches and the configuration. It differs from own in a linked worktree.
	common string
}

// readPointer returns the path that a file of Git's holds after prefix, or "".
func readPointer(file, prefix string) string {
	content, _ := readStart(os.OpenFile, file, 8192)
	target, ok := strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), prefix)
	if !ok || target == "" {
		return ""
	}
	return target
}

// follow returns where a path that was found in directory leads, or "".
func follow(directory, path string) string {
	if path == "" {
		return ""
	}
	return realPath(absoluteFrom(directory, path))
}

func isGitDirectory(path string) bool {
	return exists(path+"/HEAD") && (exists(path+"/commondir") || exists(path+"/objects") && exists(path+"/refs"))
}

// repositoryOf believes what the .git in tree says. Before anything of it is shown, ask confirms.
func repositoryOf(tree string) (r repository, ok bool) {
	r.own = follow(tree, readPointer(tree+"/.git", "gitdir: "))
	if r.own == "" {
		r.own = realPath(tree + "/.git")
	}
	if r.own == "" || !isGitDirectory(r.own) {
		return r, false
	}
	if r.common = follow(r.own, readPointer(r.own+"/commondir", "")); r.common == "" {
		r.common = r.own
	}
	return r, true
}

// confirms reports whether r itself names tree as its working tree. A .git file can name any
// folder, but whoever wrote it cannot also write the answer into that folder.
func (r repository) confirms(tree string) bool {
	if r.own != r.common {
		back := readPointer(r.own+"/gitdir", "")
		return hostpath.Dir(r.own) == r.common+"/worktrees" && isGitDirectory(r.common) &&
			filepath.Base(back) == ".git" && follow(r.own, hostpath.Dir(back)) == tree
	}
	config := append(readConfig(r.own+"/config"), readConfig(r.own+"/config.worktree")...)
	return follow(r.own, config.get("core.worktree")) == tree
}

// A tracker tells which files Git tracks. It has the index of each directory that it was asked
// about: nil for one that is not the top of a working tree.
type tracker map[string]map[string]uint32

func (t tracker) tracks(file string) bool {
	_, isTracked := t.modeOf(file)
	return isTracked
}

// modeOf asks the nearest repository above file.
func (t tracker) modeOf(file string) (mode uint32, isTracked bool) {
	for tree := hostpath.Dir(file); ; tree = hostpath.Dir(tree) {
		index, known := t[tree]
		if !known {
			if r, ok := repositoryOf(tree); ok && speaksFor(tree+"/.git", file) {
				index = trackedFiles(r)
			}
			t[tree] = index
		}
		if index != nil || hostpath.IsRoot(tree) {
			name, _ := subpath.Name(tree, file)
			mode, isTracked = index[name]
			return mode, isTracked
		}
	}
}

// speaksFor is false for a .git that a third account has left above the project, as it can in /tmp.
func speaksFor(dotGit, file string) bool {
	owner, err := hostfile.OwnerOf(dotGit)
	if err != nil || owner.IsTrusted() {
		return err == nil
	}
	filesOwner, err := hostfile.OwnerOf(file)
	return err == nil && owner == filesOwner
}
