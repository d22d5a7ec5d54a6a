package review

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostnames"
)

const (
	noMode        = "000000"
	linkMode      = "120000"
	submoduleMode = "160000"
)

// A difference is a path at which two of Git's trees differ.
type difference struct {
	path             string
	oldMode, newMode string
	oldID, newID     string
}

// differences returns where a tree differs from every one of parents. The old side is the first parent's.
func (q *quarantine) differences(ctx context.Context, parents []string, tree string) (all []difference, _ error) {
	if parents == nil {
		empty, err := q.ask(ctx, "", "mktree")
		if err != nil {
			return nil, err
		}
		parents = []string{empty}
	}
	counts := map[string]int{}
	for i, parent := range parents {
		listed, err := q.ask(ctx, "", "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", parent, tree)
		if err != nil {
			return nil, err
		}
		for fields := strings.Split(listed, "\x00"); len(fields) >= 2; fields = fields[2:] {
			words, name := strings.Fields(strings.TrimPrefix(fields[0], ":")), fields[1]
			if len(words) < 4 || !isPlainPath(name) {
				return nil, fmt.Errorf("a commit of the sandbox's has the path %.256q", name)
			}
			if err := hostnames.CheckPath(name); err != nil {
				return nil, err
			}
			if counts[name]++; i == 0 {
				all = append(all, difference{name, words[0], words[1], words[2], words[3]})
			}
		}
	}
	return slices.DeleteFunc(all, func(d difference) bool { return counts[d.path] < len(parents) }), nil
}

// changeOf returns as much of d as a guard goes by. It bars a submodule, whose commits are not brought.
func (b *brancher) changeOf(ctx context.Context, d difference) (c change, err error) {
	kinds := map[string]kind{"100644": regular, "100755": regular, linkMode: symlink}
	c = change{path: d.path, before: entry{Kind: kinds[d.oldMode]}, after: entry{Kind: kinds[d.newMode]}}
	if d.oldMode == submoduleMode || d.newMode == submoduleMode {
		b.barred[d.path] = InGitDirectory
	} else if d.newMode == linkMode {
		target := new(excerpt)
		if err = b.run(ctx, nil, target, "cat-file", "blob", d.newID); len(target.kept) == excerptBytes || slices.Contains(target.kept, 0) {
			b.barred[d.path] = LinkOut // what is left of it might not be judged rightly
		}
		c.after.Target = string(target.kept)
	}
	return c, err
}

// treeWith returns a tree with changes, which are lines for update-index. An empty from is the empty tree.
func (q *quarantine) treeWith(ctx context.Context, from, changes string) (string, error) {
	if from == "" {
		from = "--empty"
	}
	if _, err := q.ask(ctx, "", "read-tree", from); err != nil {
		return "", err
	} else if _, err := q.ask(ctx, changes, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return q.ask(ctx, "", "write-tree")
}

func indexLine(mode, id, path string) string { return mode + " " + id + "\t" + path + "\x00" }

// rewrite returns c on its rewritten parents, with each barred path as they have it. A commit that needs neither keeps its ID.
func (b *brancher) rewrite(ctx context.Context, c commit, rewritten map[string]string) (string, error) {
	parents := slices.Clone(c.parents)
	for i, parent := range parents {
		if id, has := rewritten[parent]; has {
			parents[i] = id
		}
	}
	differences, err := b.differences(ctx, parents, c.id)
	if err != nil {
		return "", err
	}
	var restored strings.Builder
	for _, d := range differences {
		if hold := b.barred[d.path]; hold != "" {
			b.met[d.path] = hold
			restored.WriteString(indexLine(d.oldMode, d.oldID, d.path))
		}
	}
	var raw strings.Builder
	if err := b.run(ctx, nil, &raw, "cat-file", "commit", c.id); err != nil {
		return "", err
	}
	header, message, _ := strings.Cut(raw.String(), "\n\n")
	first, _, _ := strings.Cut(header, "\n")
	tree := strings.TrimPrefix(first, "tree ")
	if restored.Len() > 0 {
		if tree, err = b.treeWith(ctx, c.id, restored.String()); err != nil {
			return "", err
		}
	}
	text := "tree " + tree + "\n"
	for _, parent := range parents {
		text += "parent " + parent + "\n"
	}
	if strings.HasPrefix(header, text+"author ") {
		return c.id, nil
	}
	// A signature no longer holds, so it is not among these.
	for line := range strings.SplitSeq(header, "\n") {
		if name, _, _ := strings.Cut(line, " "); name == "author" || name == "committer" || name == "encoding" {
			text += line + "\n"
		}
	}
	return b.ask(ctx, text+"\n"+message, "hash-object", "-t", "commit", "-w", "--stdin")
}

// commitWork returns a commit on tip with the workspace's side of changes, or tip if it has that already.
func (b *brancher) commitWork(ctx context.Context, tip string, changes []change) (string, error) {
	var parents, arguments []string
	// committed has the mode and ID of each of tip's files.
	committed := map[string][2]string{}
	if tip != "" {
		parents, arguments = []string{tip}, []string{"-p", tip}
		listed, err := b.ask(ctx, "", "ls-tree", "-r", "-z", tip)
		if err != nil {
			return "", err
		}
		for line := range strings.SplitSeq(listed, "\x00") {
			facts, name, _ := strings.Cut(line, "\t")
			if words := strings.Fields(facts); len(words) == 3 {
				committed[name] = [2]string{words[0], words[2]}
			}
		}
	}
	var removals, additions strings.Builder
	for _, c := range changes {
		name := b.prefix + c.path
		hold := b.barred[name]
		if hold == "" && slices.ContainsFunc(append(parentsOf(name), name), func(part string) bool { return committed[part][0] == submoduleMode }) {
			hold = InGitDirectory
		}
		switch was, isCommitted := committed[name]; {
		case hold != "":
			b.met[name] = hold
		case c.after.exists():
			id, err := b.store(ctx, name, c.after)
			if err != nil {
				return "", err
			}
			additions.WriteString(indexLine(c.after.gitMode(), id, name))
		case isCommitted:
			removals.WriteString(indexLine(noMode, was[1], name))
		}
	}
	tree, err := b.treeWith(ctx, tip, removals.String()+additions.String())
	if err != nil {
		return "", err
	}
	if differences, err := b.differences(ctx, parents, tree); err != nil || len(differences) == 0 {
		return tip, err
	}
	author := b.git
	if _, err := b.ask(ctx, "", "var", "GIT_COMMITTER_IDENT"); err != nil {
		author.variables = append(slices.Clip(b.variables),
			"GIT_AUTHOR_NAME=a13n-sandbox", "GIT_AUTHOR_EMAIL=sandbox@localhost", "GIT_COMMITTER_NAME=a13n-sandbox", "GIT_COMMITTER_EMAIL=sandbox@localhost")
	}
	return author.ask(ctx, "Uncommitted work of the sandbox "+b.view.name+"\n", slices.Concat([]string{"commit-tree", "--no-gpg-sign"}, arguments, []string{tree})...)
}

// store adds a file as git add would, by the user's own attributes.
func (b *brancher) store(ctx context.Context, name string, e entry) (string, error) {
	filters := "--path=" + name
	if e.Kind == symlink {
		filters = "--no-filters"
	}
	var id strings.Builder
	err := connect(
		func(content io.Writer) error { return b.view.contents.copyTo(ctx, content, e) },
		func(content io.Reader) error {
			return b.run(ctx, content, &id, "hash-object", "-w", "--stdin", filters)
		},
	)
	return strings.TrimSpace(id.String()), err
}
