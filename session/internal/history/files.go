package history

import (
	"context"
	"math"
	"os"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
)

// files holds the trees as they were last seen, and tracks what may have changed since.
type files struct {
	trees    []*tree
	contents *contents
	watcher  *watcher
	// excluded are the paths at which no step looks.
	excluded map[string]bool
	// pending has the changes from the current step to the trees as they were last seen.
	pending changeSet
	nodes   atomic.Int64

	passes uint32
	// needsScan has the next pass list every directory.
	needsScan bool
	// unwatched are the directories that have no watch. Each pass scans their trees.
	unwatched []*directory
	// mapped are the files that processes could write through memory at the last pass.
	mapped map[string]bool
	// proofs is nil except during the first pass after a restart.
	proofs map[proof]bool
}

// openFiles opens the trees, and reads nothing in them yet. The caller closes the result.
func openFiles(trees []Tree, contents *contents, watcher *watcher) (*files, error) {
	f := &files{contents: contents, watcher: watcher, excluded: map[string]bool{}, pending: changeSet{}, needsScan: true}
	for _, from := range trees {
		t, err := openTree(from)
		if err != nil {
			f.close()
			return nil, err
		}
		f.trees = append(f.trees, t)
	}
	return f, nil
}

func (f *files) close() {
	f.watcher.close()
	for _, t := range f.trees {
		t.close()
	}
}

// treeOf returns the tree that covers a path, or nil.
func (f *files) treeOf(at string) (found *tree) {
	for _, t := range f.trees {
		if subpath.Within(t.path, at) && (found == nil || len(t.path) > len(found.path)) {
			found = t
		}
	}
	if found == nil {
		return nil
	}
	for ; at != found.path; at = path.Dir(at) {
		if f.excluded[at] {
			return nil
		}
	}
	return found
}

func (f *files) covers(at string) bool { return f.treeOf(at) != nil }

// isTop reports whether a path is that of a tree.
func (f *files) isTop(at string) bool {
	for _, t := range f.trees {
		if t.path == at {
			return true
		}
	}
	return false
}

// nearest returns the deepest known directory on the way to at, and the next name on that way. isExact says that the name is the last of at.
func (t *tree) nearest(at string) (_ *directory, name string, isExact bool) {
	d, names := t.holder, t.namesTo(at)
	for ; len(names) > 1; names = names[1:] {
		n := d.children[names[0]]
		if n == nil || n.directory == nil {
			break
		}
		d = n.directory
	}
	return d, names[0], len(names) == 1
}

// leaveOut is exclude, and also drops each tree that lies in one of paths.
func (f *files) leaveOut(paths []string) {
	f.trees = slices.DeleteFunc(f.trees, func(t *tree) bool {
		if !slices.ContainsFunc(paths, func(at string) bool { return subpath.Within(at, t.path) }) {
			return false
		}
		for _, top := range t.holder.children {
			f.forget(top)
		}
		t.close()
		return true
	})
	f.exclude(paths)
}

// exclude takes paths out of every later step, without recording them as removed. The top of a tree stays covered.
func (f *files) exclude(paths []string) {
	for _, at := range paths {
		if t := f.treeOf(at); t != nil && at != t.path {
			if parent, name, isExact := t.nearest(at); isExact && parent.children[name] != nil {
				f.forget(parent.children[name])
				delete(parent.children, name)
			}
		}
		f.excluded[at] = true
	}
	for at := range f.pending {
		if !f.covers(at) {
			delete(f.pending, at)
		}
	}
}

func (f *files) forget(n *node) {
	if f.nodes.Add(-1); n.directory != nil {
		f.watcher.remove(n.directory)
		for _, child := range n.directory.children {
			f.forget(child)
		}
	}
}

// assume applies c to the trees in memory, without looking at the files. load uses it to rebuild the trees from the journal.
func (f *files) assume(c change) error {
	t := f.treeOf(c.path)
	if t == nil {
		return nil
	}
	parent, at, names := t.holder, t.path, t.namesTo(c.path)
	for i, name := range names {
		at = path.Join(at, name)
		n, isLast := parent.children[name], i == len(names)-1
		if n.isPristine() && (!isLast || c.before.isDirectory() && c.after.isDirectory()) {
			if err := f.resolve(context.Background(), t, parent, name, at); err != nil {
				return err
			}
		}
		switch {
		case !isLast && (n == nil || n.directory == nil):
			return nil // an earlier change has removed the directory
		case !isLast:
			parent = n.directory
		case n != nil && n.directory != nil && c.after.isDirectory():
			n.entry = c.after
		default:
			if delete(parent.children, name); n != nil {
				f.forget(n)
			}
			if c.after != nil {
				f.addNode(parent, name, c.after)
			}
		}
	}
	return nil
}

func (f *files) addNode(parent *directory, name string, e *entry) *node {
	n := &node{entry: e}
	if e.isDirectory() {
		n.directory = newDirectory(parent, name)
	}
	parent.children[name] = n
	f.nodes.Add(1)
	return n
}

// resolve gives a pristine node the entry that the image has, and a directory its children, which are pristine.
func (f *files) resolve(ctx context.Context, t *tree, parent *directory, name, at string) (err error) {
	defer func() {
		if err != nil {
			err = &os.PathError{Op: "read the image's", Path: at, Err: err}
		}
	}()
	original, err := t.reach(t.image, at)
	if err != nil {
		return err
	}
	defer unix.Close(original.directory)
	status, err := original.status()
	if err != nil {
		return err
	}
	n := parent.children[name]
	if !entryOf(&status).isDirectory() {
		e, err := reader{ctx, f.contents, math.MaxInt64}.read(original, &status, nil)
		if err == nil {
			n.entry = e
		}
		return err
	}
	fd, err := original.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	e, err := readDirectory(fd)
	if err != nil {
		return err
	}
	names, err := readNames(fd)
	if err != nil {
		return err
	}
	n.entry, n.directory = e, newDirectory(parent, name)
	n.directory.isOverImage = true
	for _, child := range names {
		f.addNode(n.directory, child, nil)
	}
	return nil
}

// walk calls visit for each node of each tree.
func (f *files) walk(visit func(parent *directory, name string, n *node)) {
	for _, t := range f.trees {
		t.holder.walk(visit)
	}
}

// rewriteProofs writes the proofs file anew, which drops the proofs of files that have changed.
func (f *files) rewriteProofs() {
	var proofs []byte
	f.walk(func(_ *directory, _ string, n *node) {
		if n.stamp != (stamp{}) {
			p := proofOf(n.stamp, n.entry)
			proofs = append(proofs, p[:]...)
		}
	})
	saveProofs(f.contents.store, proofs, os.O_TRUNC)
}
