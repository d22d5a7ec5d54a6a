//go:build linux

package snapshot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// fewEntries are synced one by one. Of more, the whole file system is, which is quicker unless others have written much.
const fewEntries = 128

// Restore makes a checkpoint's parts in generation, which does not have them. They have reached the disk when it returns.
func Restore(store, id, generation string) error {
	m, err := readManifest(store, id)
	if err != nil {
		return err
	}
	top, err := os.Open(generation)
	if err != nil {
		return err
	}
	defer top.Close()
	r := &restorer{store: store, top: int(top.Fd()), rest: m.Entries, isSmall: len(m.Entries) <= fewEntries, next: index{}, packs: map[string]*os.File{}, groups: map[int]bool{}}
	defer r.close()
	if err := r.makeAll(r.top, 0); err != nil {
		return err
	}
	for group := range r.groups {
		if err := unix.Unlinkat(r.top, groupName(group), 0); err != nil {
			return err
		}
	}
	_ = r.next.save(generation) // the next save reads more
	if !r.isSmall {
		return os.NewSyscallError("syncfs", unix.Syncfs(r.top))
	}
	for _, file := range r.unsynced {
		err = errors.Join(err, file.Sync())
	}
	return errors.Join(err, top.Sync())
}

type restorer struct {
	store string
	top   int
	// rest are the entries that are still to be made.
	rest     []entry
	isSmall  bool
	unsynced []*os.File
	next     index
	packs    map[string]*os.File
	// groups have a name in top, from which their other names are linked.
	groups map[int]bool
}

func groupName(group int) string { return ".link-" + strconv.Itoa(group) }

func (r *restorer) close() {
	for _, file := range r.packs {
		_ = file.Close() // only read
	}
	for _, file := range r.unsynced {
		_ = file.Close() // Sync has told
	}
}

// finish takes over a file or directory that has been written.
func (r *restorer) finish(file *os.File) error {
	if !r.isSmall {
		return file.Close()
	}
	r.unsynced = append(r.unsynced, file)
	// Started now, all the writes share the first Sync's commit of the journal.
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	return nil
}

func (r *restorer) makeAll(dir, depth int) error {
	for len(r.rest) > 0 && r.rest[0].Depth == depth {
		e := &r.rest[0]
		r.rest = r.rest[1:]
		if err := r.make(dir, e); err != nil {
			return within(e.Name, err)
		}
	}
	return nil
}

func (r *restorer) make(dir int, e *entry) (err error) {
	if r.groups[e.Group] {
		return unix.Linkat(r.top, groupName(e.Group), dir, e.Name, 0)
	}
	switch e.kind() {
	case unix.S_IFDIR:
		err = r.makeDirectory(dir, e)
	case unix.S_IFREG:
		err = r.makeFile(dir, e)
	case unix.S_IFLNK:
		err = unix.Symlinkat(e.Target, dir, e.Name)
	default:
		err = unix.Mknodat(dir, e.Name, e.kind(), int(e.Device))
	}
	if err == nil {
		err = setAttributes(dir, e)
	}
	var stat unix.Stat_t
	switch {
	case err != nil:
	case e.Group != 0:
		r.groups[e.Group] = true
		err = unix.Linkat(dir, e.Name, r.top, groupName(e.Group), 0)
	case e.Content.Size > 0 && unix.Fstatat(dir, e.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil:
		r.next[versionOf(&stat)] = e.Content
	}
	return err
}

func (r *restorer) makeDirectory(parent int, e *entry) error {
	if err := unix.Mkdirat(parent, e.Name, 0o700); err != nil {
		return err
	}
	directory, err := open(parent, e.Name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	return errors.Join(r.makeAll(int(directory.Fd()), e.Depth+1), r.finish(directory))
}

func (r *restorer) makeFile(dir int, e *entry) (err error) {
	file, err := open(dir, e.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.finish(file)) }()
	c, written := &e.Content, int64(0)
	for _, extent := range c.Extents {
		if r.packs[c.Checkpoint] == nil {
			pack, err := os.Open(filepath.Join(r.store, c.Checkpoint))
			if err != nil {
				return err
			}
			r.packs[c.Checkpoint] = pack
		}
		if err := copyRange(file, extent.Offset, r.packs[c.Checkpoint], extent.Stored, extent.Length); err != nil {
			return err
		}
		written = extent.Offset + extent.Length
	}
	if written < c.Size {
		return file.Truncate(c.Size)
	}
	return nil
}

// setAttributes comes after a directory's entries, which would inherit its ACL and change its time.
// The owner is first, since a new one clears the set-ID bits and the capabilities.
func setAttributes(dir int, e *entry) error {
	if err := unix.Fchownat(dir, e.Name, int(e.UID), int(e.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return os.NewSyscallError("chown", err)
	}
	for _, a := range e.Attributes {
		if err := unix.Lsetxattr(pathIn(dir, e.Name), a.Name, a.Value, 0); err != nil {
			return fmt.Errorf("set the attribute %q: %w", a.Name, err)
		}
	}
	if e.kind() != unix.S_IFLNK {
		if err := unix.Fchmodat(dir, e.Name, e.Mode&^unix.S_IFMT, 0); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(dir, e.Name, []unix.Timespec{e.Modified, e.Modified}, unix.AT_SYMLINK_NOFOLLOW))
}
