package watch

import (
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/ignore"
	"a13n-sandbox/proto/stagefile"
)

const (
	arrivals   = unix.IN_CREATE | unix.IN_MOVED_TO
	departures = unix.IN_DELETE | unix.IN_MOVED_FROM
	changes    = arrivals | departures | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_EXCL_UNLINK
	ownEnd     = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

// A tree turns the kernel's notices into events, and keeps a watch on every directory.
type tree struct {
	kernel    *inotify
	rules     *ignore.Rules
	recursive bool
	seed      maphash.Seed

	// asked is the root as the request named it, and real the top directory without links.
	asked, real string
	identity    fs.FileInfo // of real
	// only is set when the root is a file: its name in the top directory.
	only string

	top       *directory
	watched   map[int]*directory
	ancestors map[int]bool
	// quiet suppresses events while rebuild scans the entries that already exist.
	quiet bool

	pending pending
	gone    bool
}

type directory struct {
	id     int
	path   string // from the top, which is "/"
	parent *directory
	// children are the watched directories in it.
	children map[string]*directory
	// known has a hash of each name in it. The kernel does not say whether a rename replaced something.
	known map[uint64]struct{}
}

func newTree(kernel *inotify, params *eipv1.WatchOpenParams) (_ *tree, err error) {
	t := &tree{kernel: kernel, recursive: params.GetRecursive(), seed: maphash.MakeSeed(), asked: params.GetPath(), ancestors: map[int]bool{}}
	if t.real, err = filepath.EvalSymlinks(t.asked); err != nil {
		return nil, err
	}
	if t.identity, err = os.Lstat(t.real); err == nil && !t.identity.IsDir() {
		// A watch on the file itself would not outlast a save by rename.
		t.real, t.only, t.recursive = path.Dir(t.real), path.Base(t.real), false
		t.identity, err = os.Lstat(t.real)
	} else {
		t.rules = t.rules.With("/", strings.Join(params.GetIgnore(), "\n"))
	}
	if err != nil {
		return nil, err
	}
	t.pending.lost = event{overflow, t.asked, t.only == ""}
	if err := t.watchAncestors(); err != nil {
		return nil, err
	}
	return t, t.rebuild()
}

// watchAncestors watches the directories above the top.
// The top's own watch does not report that an ancestor has moved, nor that the top was removed while some process still works in it.
func (t *tree) watchAncestors() error {
	mask := uint32(unix.IN_MOVE_SELF | unix.IN_DELETE | unix.IN_MOVED_TO)
	for below := t.real; below != "/"; below, mask = path.Dir(below), unix.IN_MOVE_SELF {
		if id, err := t.kernel.add(path.Dir(below), mask); err == nil {
			t.ancestors[id] = true
		} else if !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	return nil
}

// rebuild reads the whole tree. It keeps the watches that still apply, since
// each that is removed queues a notice, and they could overflow the queue again.
func (t *tree) rebuild() error {
	id, err := t.kernel.add(t.real, changes|ownEnd)
	if err != nil {
		return err
	}
	before := t.watched
	t.top = &directory{id: id, path: "/"}
	t.watched = map[int]*directory{id: t.top}
	t.quiet = true
	err = t.scan(t.top)
	t.quiet = false
	for id := range before {
		if t.watched[id] == nil {
			t.kernel.remove(id)
		}
	}
	return err
}

func (t *tree) apply(notices iter.Seq[notice]) error {
	for n := range notices {
		lost := n.is(unix.IN_Q_OVERFLOW | unix.IN_UNMOUNT)
		if lost || n.is(ownEnd) || t.ancestors[n.id] && n.name == path.Base(t.real) {
			// Check IN_DELETE_SELF too, since a new directory may get the inode number of a deleted one.
			t.gone = n.id == t.top.id && n.is(unix.IN_DELETE_SELF) || !t.leadsTo("/", t.identity)
		}
		var err error
		if dir := t.watched[n.id]; lost {
			if t.pending.overflow(); !t.gone {
				err = t.rebuild()
			}
		} else if dir != nil {
			err = t.applyIn(dir, n)
		}
		if err != nil {
			return err
		}
		if t.gone {
			// Append directly: pending.add would drop this event after an overflow.
			t.pending.events = append(t.pending.events, event{removed, t.asked, t.only == ""})
			break
		}
	}
	return nil
}

func (t *tree) applyIn(dir *directory, n notice) error {
	isDir := n.is(unix.IN_ISDIR)
	switch {
	case n.name == "":
		if dir == t.top && t.only == "" && n.is(unix.IN_ATTRIB) {
			t.report(modified, "/", true)
		}
		return nil
	case !t.admits(dir, n.name, isDir):
		return nil
	case n.is(arrivals):
		return t.arrive(dir, n.name, isDir)
	}
	key := maphash.String(t.seed, n.name)
	if _, known := dir.known[key]; !known {
		return nil // a file with no name, or one that had gone before the scan
	}
	if n.is(departures) {
		delete(dir.known, key)
		return t.depart(dir, n)
	}
	t.report(modified, path.Join(dir.path, n.name), isDir)
	if isDir {
		return t.watch(dir, n.name) // it may have become readable
	}
	return nil
}

// admits reports whether an entry is followed. For a name that is not UTF-8, it reports a change of dir instead.
func (t *tree) admits(dir *directory, name string, isDir bool) bool {
	switch {
	case t.only != "":
		return name == t.only
	case stagefile.IsName(name), t.rules.Ignores(context.Background(), path.Join(dir.path, name), isDir):
		return false
	case !utf8.ValidString(name):
		t.report(modified, dir.path, true)
		return false
	default:
		return true
	}
}

func (t *tree) arrive(dir *directory, name string, isDir bool) error {
	change, key := created, maphash.String(t.seed, name)
	if _, known := dir.known[key]; known {
		change = modified
	}
	dir.known[key] = struct{}{}
	t.report(change, path.Join(dir.path, name), isDir)
	if isDir {
		return t.watch(dir, name)
	}
	return nil
}

func (t *tree) depart(dir *directory, n notice) error {
	name := path.Join(dir.path, n.name)
	// The notice may be about a file whose name a later scan has already found to be a directory.
	t.report(removed, name, n.is(unix.IN_ISDIR) || dir.children[n.name] != nil)
	t.forget(dir.children[n.name])
	if n.is(unix.IN_MOVED_FROM) {
		// When two names are exchanged, a name's IN_MOVED_FROM can come after its IN_MOVED_TO, so check whether it exists.
		if info, err := os.Lstat(path.Join(t.real, name)); err == nil && t.admits(dir, n.name, info.IsDir()) {
			return t.arrive(dir, n.name, info.IsDir())
		}
	}
	return nil
}

// watch starts to follow a directory. It adds the watch before it scans, so that no new entry is missed.
func (t *tree) watch(parent *directory, name string) error {
	if !t.recursive {
		return nil
	}
	dir := &directory{path: path.Join(parent.path, name), parent: parent}
	id, err := t.kernel.add(path.Join(t.real, dir.path), changes)
	if err != nil {
		return unlessOutOfReach(err)
	}
	if other := t.watched[id]; other != nil {
		// The directory is watched already.
		// Either that is at this path or at a second mount of it, or it has moved and that notice has not been read yet.
		info, err := os.Lstat(path.Join(t.real, dir.path))
		if err != nil || other.path == dir.path || t.leadsTo(other.path, info) || parent.isWithin(other) {
			return nil
		}
		t.forgetEarly(other)
		return t.watch(parent, name)
	}
	if replaced := parent.children[name]; replaced != nil {
		t.forgetEarly(replaced)
		t.report(created, dir.path, true)
	}
	if parent.children == nil {
		parent.children = map[string]*directory{}
	}
	dir.id, t.watched[id], parent.children[name] = id, dir, dir
	return t.scan(dir)
}

func (d *directory) isWithin(other *directory) bool {
	return d != nil && (d == other || d.parent.isWithin(other))
}

func (t *tree) scan(dir *directory) error {
	dir.known = map[uint64]struct{}{}
	entries, err := os.ReadDir(path.Join(t.real, dir.path))
	if err != nil {
		return unlessOutOfReach(err)
	}
	for _, entry := range entries {
		if t.admits(dir, entry.Name(), entry.IsDir()) {
			if err := t.arrive(dir, entry.Name(), entry.IsDir()); err != nil {
				return err
			}
		}
	}
	return nil
}

// unlessOutOfReach drops the errors of a directory that is gone or that the account cannot read. Its parent's watch reports when that changes.
func unlessOutOfReach(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EACCES) {
		return nil
	}
	return err
}

// forgetEarly forgets a directory before the notice of its move or removal is read.
// Its remaining notices will be dropped, so it is reported as removed, with all that was in it.
func (t *tree) forgetEarly(dir *directory) {
	t.report(removed, dir.path, true)
	t.forget(dir)
}

// forget stops following dir, which may be nil, and all below it.
func (t *tree) forget(dir *directory) {
	if dir == nil {
		return
	}
	for _, child := range dir.children {
		t.forget(child)
	}
	t.kernel.remove(dir.id)
	delete(t.watched, dir.id)
	delete(dir.parent.children, path.Base(dir.path))
}

func (t *tree) leadsTo(name string, want fs.FileInfo) bool {
	info, err := os.Lstat(path.Join(t.real, name))
	return err == nil && os.SameFile(info, want)
}

func (t *tree) report(change eipv1.Change_Enum, name string, isDir bool) {
	if t.only != "" {
		name = ""
	}
	if !t.quiet {
		t.pending.add(event{change, path.Join(t.asked, name), isDir})
	}
}

// fileIsGone reports whether a watched single file has been removed.
// It is called only when events are sent, since an editor may move a file away just before it writes the new one.
func (t *tree) fileIsGone() bool {
	_, known := t.top.known[maphash.String(t.seed, t.only)]
	return t.only != "" && !known
}
