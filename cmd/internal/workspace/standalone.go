package workspace

import (
	"bytes"
	"path"
	"runtime"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/subpath"
)

// What the worktrees of a repository share, by gitrepository-layout(5), and the parts of it that each has for itself.
var (
	sharedParts = []string{"branches", "common", "config", "description", "hooks", "info", "lfs", "logs", "objects", "packed-refs", "refs", "reftable", "remotes", "rr-cache", "shallow", "svn"}
	ownParts    = []string{"info/sparse-checkout", "logs/HEAD", "logs/refs/bisect", "logs/refs/rewritten", "logs/refs/worktree", "refs/bisect", "refs/rewritten", "refs/worktree"}
	// linkParts tie a Git directory to other folders. A submodule that is checked out gets a whole repository of its own.
	linkParts = []string{"commondir", "gitdir", "locked", "modules", "worktrees"}
)

// takeLinked copies the .git of tree, which only points to r, so that Git works in the copy.
func (w *walk) takeLinked(e Entry, tree string, r repository) error {
	switch {
	case subpath.Within(w.top, r.own) && subpath.Within(w.top, r.common):
		relative, _ := hostpath.Rel(tree, r.own) // cannot fail: both are absolute
		return w.visit(e.holding([]byte("gitdir: " + relative + "\n")))
	case !r.confirms(tree):
		w.met.unconfirmed[e.Path] = true
		return w.visit(e)
	}
	m := &merge{walk: w, repository: r, made: map[string]bool{}}
	if err := m.add(r.own, e.Name, isUnlinked); err != nil || r.own == r.common {
		return err
	}
	if !exists(r.common + "/reftable") {
		return m.add(r.common, e.Name, isShared)
	}
	// Two stacks of reftables cannot be laid over each other, so the shared part keeps a directory of its own.
	pointer := e.holding([]byte("shared\n"))
	pointer.Name = path.Join(e.Name, "commondir")
	if err := w.visit(pointer); err != nil {
		return err
	}
	return m.add(r.common, path.Join(e.Name, "shared"), isShared)
}

func isUnlinked(name string) bool { return !slices.Contains(linkParts, name) }

func isShared(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return slices.Contains(sharedParts, first) && !slices.Contains(ownParts, name)
}

// A merge makes one ordinary .git of a repository's directories.
type merge struct {
	*walk
	repository
	// made has the names that the copy has so far.
	made map[string]bool
}

// add copies the parts of gitDirectory that wanted picks into as.
func (m *merge) add(gitDirectory, as string, wanted func(name string) bool) error {
	var take func(Entry) error
	take = func(e Entry) error {
		name, _ := subpath.Name(gitDirectory, e.Path)
		isDirectory, isNew := e.IsDir(), !m.made[e.Name]
		if name != "." && !wanted(name) || !isDirectory && !isNew {
			return nil
		}
		m.made[e.Name] = true
		switch {
		case name == "config":
			return m.takeConfig(e, func(config gitConfig) gitConfig { return m.withUsersSettings(detach(config), m.own) })
		case name == "config.worktree":
			return m.takeConfig(e, detach)
		case !isDirectory:
			return m.take(e)
		case isNew:
			if err := m.visit(e); err != nil {
				return err
			}
		}
		return e.each(take)
	}
	return m.enter(gitDirectory, as, take)
}

// detach removes the settings that are wrong for a .git that lies in its working tree.
func detach(config gitConfig) gitConfig {
	return config.without(func(line configLine) bool {
		return line.key == "core.worktree" || line.key == "core.bare" || line.key == "extensions.relativeworktrees"
	})
}

// withUsersSettings adds what the user's own configuration gives gitDirectory, since a sandbox does not have that file.
func (w *walk) withUsersSettings(config gitConfig, gitDirectory string) gitConfig {
	author := AuthorOf(w.ctx, gitDirectory)
	if author.Name != "" && config.get("user.name") == "" {
		config = config.with("user", "name", author.Name)
	}
	if author.Email != "" && config.get("user.email") == "" {
		config = config.with("user", "email", author.Email)
	}
	// Git for Windows checks text out with CRLF, by a setting of the machine's. Without that, each such file would seem changed.
	if runtime.GOOS == "windows" && config.get("core.autocrlf") == "" {
		if asked, _ := askGit(w.ctx, gitDirectory, `^core\.autocrlf$`); asked.get("core.autocrlf") != "" {
			config = config.with("core", "autocrlf", asked.get("core.autocrlf"))
		}
	}
	return config
}

// takeConfig copies a Git configuration with an edit.
func (w *walk) takeConfig(e Entry, edit func(gitConfig) gitConfig) error {
	e, ok := w.screen(e)
	if !ok {
		return nil
	} else if !e.IsRegular() {
		return w.visit(e)
	}
	content := e.Content
	if content == nil {
		a, _ := w.areaOf(e.Path)
		var err error
		if content, err = readStart(a.open, e.Path, maxGitFileBytes); err != nil {
			return err
		}
	}
	if edited := edit(parseConfig(content)).bytes(); !bytes.Equal(edited, content) {
		e = e.holding(edited)
	}
	return w.visit(e)
}
