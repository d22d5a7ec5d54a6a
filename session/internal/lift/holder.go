package lift

import (
	"cmp"
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors in use: each level holds two.
const maxDepth = 256

const holderPrefix = ".a13n-rename-"

var (
	errAbandoned = errors.New("the caller no longer waits")
	errTooDeep   = errors.New("the directory is too deep")
)

// A holder is a temporary directory beside the one to lift, which is moved into it and back.
// Files move by rename and replace nothing, so each always has a name in one of the two directories, and open files stay valid.
type holder struct{ entry }

// newHolder chooses a name in parent, and creates nothing yet. The caller keeps parent open.
func newHolder(parent int) holder { return holder{entry{parent, holderPrefix + rand.Text()}} }

func (h holder) exists() bool {
	return unix.Fstatat(h.parent, h.name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil
}

// lift lifts name, which lies beside h. If that fails, it puts back what it has moved.
func (h holder) lift(name string, isWanted func() bool) (err error) {
	if err := unix.Mkdirat(h.parent, h.name, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.dissolve()) }()
	held, err := openDirectory(h.parent, h.name)
	if err != nil {
		return err
	}
	defer held.close()
	if isLower, err := h.isLower(held, name); err != nil || !isLower {
		return err
	}
	// Copy up first: it is the step that takes time and space, and it changes nothing that a command can see.
	if err := copyUp(h.parent, name, isWanted, 0); err != nil {
		return err
	}
	return mover{}.move(h.parent, held.fd, name)
}

// isLower reports whether name lies in a lower layer.
// It tries a rename onto a directory that is not empty, which always fails, and fails with EXDEV in that case.
func (h holder) isLower(held *directory, name string) (bool, error) {
	if err := unix.Mkdirat(held.fd, name, 0o700); err != nil {
		return false, err
	}
	err := unix.Renameat(h.parent, name, h.parent, h.name)
	if err == nil { // a command has emptied the holder
		return false, unix.Renameat2(h.parent, h.name, h.parent, name, unix.RENAME_NOREPLACE)
	}
	return errors.Is(err, unix.EXDEV), unix.Unlinkat(held.fd, name, unix.AT_REMOVEDIR)
}

// dissolve moves all that is in h back beside it, and removes h.
func (h holder) dissolve() error {
	held, err := openDirectory(h.parent, h.name)
	if err != nil {
		return unlessAbsent(err)
	}
	defer held.close()
	return mover{persists: true}.drain(held, h.entry, h.parent)
}

// copyUp has the overlay copy name, and all that is in it, to the upper layer.
func copyUp(parent int, name string, isWanted func() bool, depth int) error {
	status, err := statusOf(parent, name)
	switch {
	case err != nil:
		return unlessAbsent(err)
	case !isWanted():
		return errAbandoned
	case depth > maxDepth:
		return errTooDeep
	case status.Mode&unix.S_IFMT != unix.S_IFDIR:
		// Setting the time to its current value copies the file up with no side effect. A chown or a chmod may have one.
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: status.Mtime.Sec, Nsec: int64(status.Mtime.Nsec)}}
		if err := unix.UtimesNanoAt(parent, name, times, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.EPERM) {
			return unlessAbsent(err)
		}
		return nil // another account's file is copied when it is moved
	}
	d, err := openDirectory(parent, name)
	if err != nil {
		return unlessAbsent(err)
	}
	defer d.close()
	if mayBe, err := d.mayBeLower(); !mayBe {
		return err
	}
	d.unlock()
	names, err := d.names()
	for i := 0; i < len(names) && err == nil; i++ {
		err = copyUp(d.fd, names[i], isWanted, depth+1)
	}
	return err
}

// A mover moves trees within one overlay.
type mover struct {
	depth int
	// persists makes drain continue after an entry that cannot be moved.
	persists bool
}

// move moves name from the directory from to the directory to.
// A directory that cannot be renamed is recreated there, and merged if it exists there already.
func (m mover) move(from, to int, name string) error {
	status, err := statusOf(from, name)
	if err != nil {
		return unlessAbsent(err)
	} else if status.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unlessAbsent(unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE))
	}
	source, err := openDirectory(from, name)
	if err != nil {
		return unlessAbsent(err)
	}
	defer source.close()
	source.unlock()
	switch err := unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE); {
	case !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EEXIST):
		return unlessAbsent(err)
	case m.depth > maxDepth:
		return errTooDeep
	case errors.Is(err, unix.EXDEV):
		if err := source.makeLike(to, name); err != nil {
			return err
		}
	}
	target, err := openDirectory(to, name)
	if err != nil {
		return err
	}
	defer target.close()
	target.unlock()
	m.depth++
	err = m.drain(source, entry{from, name}, target.fd)
	return cmp.Or(err, unix.UtimesNano(pathOf(target.fd), []unix.Timespec{source.status.Atim, source.status.Mtim}))
}

// drain moves all entries of source, which is at place, and then removes it.
func (m mover) drain(source *directory, place entry, to int) (err error) {
	// A command may add entries meanwhile.
	const tries = 4
	for range tries {
		var names []string
		names, err = source.names()
		for i := 0; i < len(names) && (err == nil || m.persists); i++ {
			err = cmp.Or(err, m.move(source.fd, to, names[i]))
		}
		if err != nil {
			return err
		}
		if err = unix.Unlinkat(place.parent, place.name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
			return unlessAbsent(err)
		}
	}
	return err
}

// statusOf refuses a mount point. The kernel would let the daemon rename one, since it is in another mount namespace.
func statusOf(parent int, name string) (*unix.Statx_t, error) {
	status := new(unix.Statx_t)
	err := unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_TYPE|unix.STATX_MTIME, status)
	if err == nil && status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		err = unix.EBUSY
	}
	return status, err
}

// unlessAbsent passes over an entry that a command has removed meanwhile.
func unlessAbsent(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}
