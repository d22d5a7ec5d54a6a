package workspace

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/ignore"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// Ignores tells what the user's Git would ignore in a project: by each .gitignore, info/exclude and core.excludesFile,
// and never what it tracks. A folder without Git is held to the same files. It reads each file once, when a question
// first needs it, and is not safe for concurrent use.
type Ignores struct {
	ctx      context.Context
	project  string
	includes includes
	// scopes has each directory that was asked about, by its absolute path.
	scopes map[string]*scope
}

// A scope is what holds for the entries of one directory.
type scope struct {
	tree  *workTree
	rules *ignore.Rules
	// excluded says that a rule matches the directory or one above it. No rule takes an entry of it back in.
	excluded bool
	// inGit is true in a .git, where no rule holds.
	inGit bool
}

// A workTree is the top of a repository, or of a project that has none.
type workTree struct {
	path string
	// repository is nil without Git.
	repository *repository
	foldsCase  bool
	// tracked has the names in the index and each directory above them, once a rule has matched.
	tracked map[string]bool
}

// NewIgnores takes a project's absolute path, without links. What [Options.Include] names is never ignored.
func NewIgnores(ctx context.Context, project string, include []string) (*Ignores, error) {
	includes, err := newIncludes(project, include)
	return &Ignores{ctx: context.WithoutCancel(ctx), project: project, includes: includes, scopes: map[string]*scope{}}, err
}

// Has reports whether name is ignored. It is relative to the project, and neither it nor its parents need exist.
// A directory is ignored only if all that is in it is.
func (i *Ignores) Has(name string, isDirectory bool) bool {
	return i.hasPath(hostpath.Join(i.project, name), isDirectory)
}

func (i *Ignores) hasPath(path string, isDirectory bool) bool {
	if path == i.project || !subpath.Within(i.project, path) {
		return false
	}
	around := i.scopeOf(hostpath.Dir(path))
	if !i.excludes(around, path, isDirectory) || around.tree.tracks(path) || i.includes.has(path) {
		return false
	}
	return !isDirectory || !i.includes.hasBelow(path)
}

func (i *Ignores) excludes(around *scope, path string, isDirectory bool) bool {
	switch {
	case around.inGit:
		return false
	case around.excluded:
		return true
	default:
		return filepath.Base(path) != ".git" && around.rules.Ignores(i.ctx, around.tree.fold(path), isDirectory)
	}
}

func (i *Ignores) scopeOf(directory string) *scope {
	s, known := i.scopes[directory]
	if !known {
		if directory == i.project {
			s = i.projectScope()
		} else {
			s = i.enter(i.scopeOf(hostpath.Dir(directory)), directory)
		}
		i.scopes[directory] = s
	}
	return s
}

// projectScope has the rules of a repository around the project, unless they ignore the project itself, as those of a home directory often do.
func (i *Ignores) projectScope() *scope {
	if top := enclosingTree(i.project); top != "" && top != i.project {
		outer := &Ignores{ctx: i.ctx, project: top, scopes: map[string]*scope{}}
		if !outer.hasPath(i.project, true) {
			return outer.scopeOf(i.project)
		}
	}
	tree := &workTree{path: i.project}
	if r, ok := repositoryOf(i.project); ok {
		tree.repository = &r
	}
	return i.topScope(tree)
}

func (i *Ignores) enter(around *scope, directory string) *scope {
	if around.inGit || filepath.Base(directory) == ".git" && !around.excluded {
		return &scope{tree: around.tree, inGit: true}
	}
	excluded := i.excludes(around, directory, true)
	if exists(directory+"/.git") && (!excluded || around.tree.tracks(directory)) {
		if r, ok := repositoryOf(directory); ok {
			return i.topScope(&workTree{path: directory, repository: &r})
		}
	}
	if excluded {
		return &scope{tree: around.tree, excluded: true}
	}
	return &scope{tree: around.tree, rules: around.tree.withRules(around.rules, directory, openUnlinked, directory+"/.gitignore")}
}

func (i *Ignores) topScope(tree *workTree) *scope {
	config := settingsOf(i.ctx, tree)
	tree.foldsCase = slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(config.get("core.ignorecase")))
	home := hostpath.Home()
	global := cmp.Or(config.get("core.excludesfile"), cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config")+"/git/ignore")
	if rest, ok := strings.CutPrefix(global, "~/"); ok {
		global = hostpath.Join(home, rest)
	}
	rules := tree.withRules(nil, tree.path, os.OpenFile, absoluteFrom(tree.path, global))
	if tree.repository != nil {
		rules = tree.withRules(rules, tree.path, os.OpenFile, tree.repository.common+"/info/exclude")
	}
	return &scope{tree: tree, rules: tree.withRules(rules, tree.path, openUnlinked, tree.path+"/.gitignore")}
}

// settingsOf starts the user's Git only for settings that come from an included file or the environment.
func settingsOf(ctx context.Context, tree *workTree) (config gitConfig) {
	paths := usersConfigs()
	if r := tree.repository; r != nil {
		paths = append(paths, r.common+"/config", r.own+"/config.worktree")
	}
	for _, path := range paths {
		config = append(config, readConfig(path)...)
	}
	if config.get("include.path")+config.get("includeif.path")+os.Getenv("GIT_CONFIG_COUNT") != "" {
		if asked, err := askGit(ctx, tree.path, `^core\.(excludesfile|ignorecase)$`); err == nil {
			return asked
		}
	}
	return config
}

// openUnlinked refuses a link, as Git does for a .gitignore.
func openUnlinked(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return nofollow.Current.Open(name, flag, uint32(perm))
}

// withRules returns outer and the rules in file, which hold in directory.
func (t *workTree) withRules(outer *ignore.Rules, directory string, open opener, file string) *ignore.Rules {
	content, err := readStart(open, file, maxGitFileBytes)
	if err != nil {
		return outer
	}
	return outer.With(t.fold(strings.TrimSuffix(directory, "/"))+"/", t.fold(string(content)))
}

func (t *workTree) fold(text string) string {
	if t.foldsCase {
		return strings.ToLower(text)
	}
	return text
}

// tracks reports whether the index has path, or something in it.
func (t *workTree) tracks(path string) bool {
	if t.repository == nil {
		return false
	}
	if t.tracked == nil {
		t.tracked = map[string]bool{}
		for name := range trackedFiles(*t.repository) {
			for name = t.fold(name); name != "" && !t.tracked[name]; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
				t.tracked[name] = true
			}
		}
	}
	name, _ := subpath.Name(t.path, path)
	return t.tracked[t.fold(name)]
}
