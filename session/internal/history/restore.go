package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const draftPrefix = ".a13n-restore-"

func newDraftName() string { return draftPrefix + rand.Text() }

func isDraftName(name string) bool {
	return strings.HasPrefix(name, draftPrefix) && !strings.Contains(name, "/")
}

// A plan is how a move changes the files.
type plan struct {
	// edits are in the order of their paths.
	edits []edit
	// tooLarge are the files that stay as they are, since one side of their change is not kept.
	tooLarge []string
}

type edit struct {
	change
	// isInPlace says that only the mode, owner, attributes or time change, and the inode stays.
	isInPlace bool
}

// plan returns the edits that apply changes, which must start from the trees as they were last seen.
func (f *files) plan(changes changeSet) (p plan) {
	for _, c := range changes.sorted() {
		switch t := f.treeOf(c.path); {
		case t == nil:
		case sameContent(c.before, c.after) && (c.after.isDirectory() || c.after.isUnkept() || c.after.isFile() && !t.isLinked(c.path)):
			p.edits = append(p.edits, edit{c, true})
		case c.before.isUnkept() || c.after.isUnkept():
			p.tooLarge = append(p.tooLarge, c.path)
		default:
			p.edits = append(p.edits, edit{c, false})
		}
	}
	return p
}

func (t *tree) isLinked(at string) bool {
	parent, name, isExact := t.nearest(at)
	return isExact && parent.children[name] != nil && parent.children[name].isLinked
}

// replaces reports whether the file at a path will no longer have that name.
func (p plan) replaces(at string) bool {
	i, found := slices.BinarySearchFunc(p.edits, at, func(e edit, at string) int { return strings.Compare(e.path, at) })
	return found && !p.edits[i].isInPlace
}

// A restorer carries out a plan, through the same mounts that commands use. It goes on past an entry that fails.
type restorer struct {
	files *files
	draft string

	// parent is the directory that was last opened, and parentPath its path.
	parent     int
	parentPath string

	// failures has the error of each path that is not as planned.
	failures map[string]error
}

func (f *files) restore(p plan, draft string) (failures map[string]error) {
	r := &restorer{files: f, draft: draft, parent: noDirectory, failures: map[string]error{}}
	defer func() { closeDirectory(r.parent) }()
	for _, e := range slices.Backward(p.edits) {
		if e.before != nil && (e.after == nil || e.before.isDirectory() != e.after.isDirectory()) {
			r.do(e, removeEntry)
		}
	}
	for _, e := range p.edits {
		if e.after != nil && !e.isInPlace {
			r.do(e, r.create)
		}
	}
	// A directory's own mode comes last, since it may forbid what is done in it.
	for _, e := range slices.Backward(p.edits) {
		if e.isInPlace || e.after.isDirectory() {
			r.do(e, adjust)
		}
	}
	return r.failures
}

func (r *restorer) do(e edit, work func(place, edit) error) {
	if r.failures[e.path] != nil {
		return
	}
	at, err := r.reach(e.path)
	if err == nil {
		err = work(at, e)
	}
	if err != nil {
		r.failures[e.path] = err
	}
}

// reach returns a place that is valid until it is called again.
func (r *restorer) reach(at string) (place, error) {
	t := r.files.treeOf(at)
	if at == t.path {
		r.parentPath = ""
		return t.live, nil
	}
	if path.Dir(at) != r.parentPath {
		reached, err := t.reach(t.live, at)
		if err != nil {
			return place{}, err
		}
		closeDirectory(r.parent)
		r.parent, r.parentPath = reached.directory, path.Dir(at)
	}
	return place{r.parent, path.Base(at)}, nil
}

// removeEntry leaves a directory that is not empty: what remains in it is not covered by any step.
func removeEntry(at place, e edit) error {
	flags := 0
	if e.before.isDirectory() {
		flags = unix.AT_REMOVEDIR
	}
	err := unix.Unlinkat(at.directory, at.name, flags)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTEMPTY) && e.after == nil {
		return nil
	}
	return err
}

// create makes e.after.
// Anything but a directory is made under the draft name and then renamed, so that a partial file never has the real name.
func (r *restorer) create(at place, e edit) error {
	if e.after.isDirectory() {
		return unix.Mkdirat(at.directory, at.name, 0o700)
	}
	draft := place{at.directory, r.draft}
	var err error
	if e.after.isFile() {
		err = r.makeFile(draft, e.after)
	} else {
		err = makeSpecial(draft, e.after)
	}
	if err == nil {
		err = unix.Renameat(draft.directory, draft.name, at.directory, at.name)
	}
	if err != nil {
		_ = unix.Unlinkat(draft.directory, draft.name, 0) // it may not have been made
	}
	return err
}

func (r *restorer) makeFile(at place, e *entry) error {
	fd, err := at.open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), at.name)
	defer file.Close()
	sparse := &sparseWriter{file: file}
	if err := cmp.Or(r.files.contents.copyTo(context.Background(), sparse, e.sum), sparse.finish()); err != nil {
		return err
	}
	return setMetadata(fd, e)
}

// makeSpecial makes a link, a FIFO, a socket or a device.
func makeSpecial(at place, e *entry) (err error) {
	if e.kind() == unix.S_IFLNK {
		err = unix.Symlinkat(e.target, at.directory, at.name)
	} else {
		err = unix.Mknodat(at.directory, at.name, e.kind(), int(e.device))
	}
	if err != nil {
		return err
	}
	fd, err := unix.Openat(at.directory, at.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err = setOwner(fd, e); err == nil && e.kind() != unix.S_IFLNK {
		err = unix.Chmod(pathOf(fd), e.mode&^unix.S_IFMT)
	}
	return cmp.Or(err, unix.UtimesNanoAt(at.directory, at.name, timesOf(e), unix.AT_SYMLINK_NOFOLLOW))
}

func adjust(at place, e edit) error {
	fd, err := at.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return setMetadata(fd, e.after)
}

// setMetadata is for a file or a directory. The owner comes first: changing it clears the set-ID bits and the capabilities.
func setMetadata(fd int, e *entry) error {
	if err := setOwner(fd, e); err != nil {
		return err
	}
	err := cmp.Or(setAttributes(fd, decodeAttributes(e.attributes)), unix.Fchmod(fd, e.mode&^unix.S_IFMT))
	if err != nil || e.isDirectory() {
		return err
	}
	return unix.UtimesNano(pathOf(fd), timesOf(e))
}

// setOwner fails if fd is not of e's kind.
func setOwner(fd int, e *entry) error {
	switch status, err := (place{directory: fd}).status(); {
	case err != nil:
		return err
	case uint32(status.Mode)&unix.S_IFMT != e.kind():
		return errReplaced
	case status.Uid == e.uid && status.Gid == e.gid:
		return nil
	default:
		return unix.Fchownat(fd, "", int(e.uid), int(e.gid), unix.AT_EMPTY_PATH)
	}
}

// setAttributes removes the others too, such as an ACL that a new file has from its directory.
func setAttributes(fd int, wanted []attribute) error {
	names, err := attributeNames(fd)
	for _, name := range names {
		if !slices.ContainsFunc(wanted, func(a attribute) bool { return a.name == name }) {
			err = cmp.Or(err, unix.Fremovexattr(fd, name))
		}
	}
	for _, a := range wanted {
		err = cmp.Or(err, unix.Fsetxattr(fd, a.name, []byte(a.value), 0))
	}
	return err
}

func timesOf(e *entry) []unix.Timespec { return []unix.Timespec{{Nsec: unix.UTIME_OMIT}, e.modified} }
