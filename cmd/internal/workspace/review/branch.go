package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
)

// maxCommits bounds those that one branch brings.
const maxCommits = 10_000

// Branched tells what a new branch has.
type Branched struct {
	Project string `json:"project"`
	Branch  string `json:"branch"`
	// Commit is its tip. It is empty, and no branch was made, if there was nothing to bring.
	Commit string `json:"commit,omitempty"`
	// Commits counts the sandbox's own. Uncommitted says that one more has the rest of its work.
	Commits     int    `json:"commits"`
	Uncommitted bool   `json:"uncommitted"`
	Held        []Held `json:"held,omitempty"`
	Left
}

// Branch makes a branch in the user's repository of the sandbox's commits, and of its uncommitted work as a last one.
// What Apply would not write is taken out of each commit. No working file is touched, nor the index.
func (r *Review) Branch(ctx context.Context, name string, s Selection) (Branched, error) {
	if s.Step != nil {
		return Branched{}, errStep
	}
	// The applications are not added: what was applied to the working files belongs in the branch too.
	v, err := r.look(ctx)
	if err != nil {
		return Branched{}, err
	}
	defer v.close()
	if v.base.Project == "" {
		return Branched{}, r.noBase()
	}
	f, err := s.filter(v.base.Project)
	if err != nil {
		return Branched{}, err
	}
	q, err := openQuarantine(ctx, v, name)
	if err != nil {
		return Branched{}, err
	}
	defer q.close()
	b := &brancher{quarantine: q, view: v, filter: f, barred: map[string]Hold{}, met: map[string]Hold{}}
	result, err := b.build(ctx)
	if err == nil && result.Commit != "" {
		err = q.release(ctx, result.Commit, name, r.name)
	}
	result.Project, result.Branch = v.base.Project, name
	return result, err
}

// A quarantine is the user's repository with an index and a store of objects of its own, so that nothing unchecked stays there.
type quarantine struct {
	git
	users   git
	scratch string
	// prefix is the project's path in the working tree, with a slash, or "".
	prefix string
	// start is the commit that the user had at the base, or "".
	start string
}

func openQuarantine(ctx context.Context, v *view, branch string) (*quarantine, error) {
	q := &quarantine{users: git{directory: v.base.Project}}
	answers := map[string]string{}
	for _, question := range []string{"--show-toplevel", "--show-prefix", "--git-common-dir"} {
		answer, err := q.users.ask(ctx, "", "rev-parse", question)
		if err != nil {
			return nil, fmt.Errorf("a branch takes Git, and a repository at %q: %w", v.base.Project, err)
		}
		answers[question] = answer
	}
	if _, err := q.users.ask(ctx, "", "check-ref-format", "refs/heads/"+branch); err != nil || branch == "HEAD" || strings.HasPrefix(branch, "-") {
		return nil, fmt.Errorf("%q is no name for a branch", branch)
	} else if q.users.has(ctx, "refs/heads/"+branch) {
		return nil, fmt.Errorf("there is a branch %q already: delete it, or choose another name", branch)
	}
	if q.prefix = answers["--show-prefix"]; q.users.has(ctx, v.base.Head.Commit) {
		q.start = v.base.Head.Commit
	}
	common := answers["--git-common-dir"]
	if !filepath.IsAbs(common) {
		common = hostpath.Join(v.base.Project, common)
	}
	var err error
	if q.scratch, err = os.MkdirTemp(string(v.folder), "branch-"); err != nil {
		return nil, err
	}
	objects := hostpath.Join(q.scratch, "objects")
	q.users.directory = answers["--show-toplevel"] // index-pack misplaces a pack from anywhere else
	q.git = git{q.users.directory, []string{"GIT_OBJECT_DIRECTORY=" + objects, "GIT_INDEX_FILE=" + hostpath.Join(q.scratch, "index")}}
	err = errors.Join(hostfile.MkdirAll(objects+"/info"), hostfile.MkdirAll(objects+"/pack"), os.WriteFile(objects+"/info/alternates", []byte(quotePath(common+"/objects")+"\n"), 0o600))
	if err != nil {
		q.close()
		return nil, err
	}
	return q, nil
}

func (q *quarantine) close() { _ = os.RemoveAll(q.scratch) } // else it goes with the sandbox

// release gives the user's repository what tip needs, and the branch.
func (q *quarantine) release(ctx context.Context, tip, branch, sandbox string) error {
	wanted := tip + "\n"
	if q.start != "" {
		wanted += "^" + q.start + "\n"
	}
	err := connect(
		func(pack io.Writer) error {
			return q.run(ctx, strings.NewReader(wanted), pack, "pack-objects", "--quiet", "--revs", "--local", "--stdout")
		},
		func(pack io.Reader) error { return q.users.run(ctx, pack, nil, "index-pack", "--stdin") },
	)
	if err == nil {
		_, err = q.users.ask(ctx, "", "update-ref", "-m", "from the sandbox "+sandbox, "refs/heads/"+branch, tip, "")
	}
	return err
}

// A brancher makes the commits of a branch.
type brancher struct {
	*quarantine
	view   *view
	filter filter
	// barred has the paths, in the repository, that no commit may change, and met those that one did.
	barred, met map[string]Hold
}

// These bar a path, and are not reported as holds.
const (
	unselected Hold = "unselected"
	ignored    Hold = "ignored"
	tooLarge   Hold = "too_large"
)

// A commit is one of the sandbox's.
type commit struct {
	id      string
	parents []string
}

func (b *brancher) build(ctx context.Context) (result Branched, _ error) {
	tip, commits, err := b.fetch(ctx)
	if err != nil {
		return result, err
	}
	var committed []change
	touched := map[string]bool{}
	for i, c := range commits {
		if c.parents == nil && b.start != "" { // as after git init
			commits[i].parents = []string{b.start}
		}
		differences, err := b.differences(ctx, commits[i].parents, c.id)
		if err != nil {
			return result, err
		}
		for _, d := range differences {
			change, err := b.changeOf(ctx, d)
			if err != nil {
				return result, err
			}
			committed, touched[d.path] = append(committed, change), true
		}
	}
	// A file that was committed may have been changed back since.
	working := b.view.changes()
	for _, c := range working {
		delete(touched, c.path)
	}
	for _, path := range slices.Sorted(maps.Keys(touched)) {
		if b.barred[path] == "" && !isInDotGit(path) {
			working = append(working, change{path: path, before: b.view.inBase(path), after: b.view.at(path).file()})
		}
	}
	if err := b.bar(ctx, slices.Concat(committed, working)); err != nil {
		return result, err
	}
	rewritten := map[string]string{}
	for _, c := range commits {
		if rewritten[c.id], err = b.rewrite(ctx, c, rewritten); err != nil {
			return result, err
		}
		tip = rewritten[c.id]
	}
	last, err := b.commitWork(ctx, tip, working)
	if err != nil {
		return result, err
	}
	if result.Commits, result.Uncommitted = len(commits), last != tip; last != b.start {
		result.Commit = last
	}
	for _, path := range slices.Sorted(maps.Keys(b.met)) {
		switch hold, name := b.met[path], strings.TrimPrefix(path, b.prefix); hold {
		case unselected:
		case ignored:
			result.Ignored++
		case tooLarge:
			result.TooLarge = append(result.TooLarge, name)
		default:
			result.Held = append(result.Held, Held{name, hold})
		}
	}
	return result, nil
}

// These run in the sandbox, whose Git and whose answers are not trusted.
const (
	tipScript  = `git --git-dir=.git rev-parse -q --verify 'HEAD^{commit}'`
	packScript = `{ echo "$1"; if git --git-dir=.git cat-file -e "$2" 2>/dev/null; then echo "^$2"; fi; } | git --git-dir=.git pack-objects --quiet --revs --stdout`
)

// fetch returns the commit that the workspace is on, and those up to it that the user does not have, parents first.
func (b *brancher) fetch(ctx context.Context) (tip string, commits []commit, _ error) {
	if b.prefix != "" {
		return b.start, nil, nil
	}
	answer := new(excerpt)
	err := b.view.remote.run(ctx, tipScript, nil, answer)
	if _, hasNone := errors.AsType[*scriptError](err); hasNone {
		return b.start, nil, nil
	} else if err != nil {
		return "", nil, err
	}
	if tip = answer.String(); len(tip) != 40 && len(tip) != 64 || strings.Trim(tip, "0123456789abcdef") != "" {
		return "", nil, fmt.Errorf("the sandbox's Git says that it is on %q, which is no commit", tip)
	}
	if !b.users.has(ctx, tip) {
		err := connect(
			func(pack io.Writer) error { return b.view.remote.run(ctx, packScript, nil, pack, tip, b.start) },
			func(pack io.Reader) error {
				return b.run(ctx, pack, nil, "index-pack", "--strict", "--stdin", fmt.Sprint("--max-input-size=", int64(maxFetchedBytes)))
			},
		)
		if err != nil {
			return "", nil, fmt.Errorf("read the sandbox's commits: %w", err)
		}
	}
	arguments := []string{"rev-list", "--topo-order", "--parents", fmt.Sprint("--max-count=", maxCommits+1), tip + "^{commit}", "--not", "--all"}
	if b.start != "" {
		arguments = append(arguments, b.start)
	}
	listed, err := b.ask(ctx, "", append(arguments, "--")...)
	for line := range strings.Lines(listed) {
		c := commit{id: strings.Fields(line)[0]}
		c.parents = append(c.parents, strings.Fields(line)[1:]...)
		commits = append(commits, c)
	}
	if slices.Reverse(commits); len(commits) > maxCommits {
		err = errors.New("the sandbox has more than 10,000 commits of its own")
	}
	return tip, commits, err
}

// bar decides which of the changes' paths stay out.
func (b *brancher) bar(ctx context.Context, changes []change) error {
	ignores, err := workspace.NewIgnores(ctx, b.view.base.Project, nil)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c change) bool {
		switch {
		case !b.filter.selects(c.path):
			b.barred[b.prefix+c.path] = unselected
		case !b.filter.names(c.path) && ignores.Has(c.path, false):
			b.barred[b.prefix+c.path] = ignored
		case c.after.Kind == unkept:
			b.barred[b.prefix+c.path] = tooLarge
		}
		return b.barred[b.prefix+c.path] != ""
	})
	g, err := newGuard(ctx, b.view, b.filter, changes)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if hold := g.holds(c); hold != "" {
			b.barred[b.prefix+c.path] = hold
		}
	}
	return nil
}
