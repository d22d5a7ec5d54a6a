package confine

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/link/linkpb"
)

// lookUp resolves a path as the Session will: no link leads out of the new root.
func (b *builder) lookUp(target string, flags uint64) (int, error) {
	return b.keep(openPath(b.root, target, flags, unix.RESOLVE_IN_ROOT))
}

// mountAt attaches mount at target, which it creates if necessary.
// A file is mounted on a symbolic link itself, since the link may lead into a directory that the view has replaced.
func (b *builder) mountAt(target string, mount int) error {
	if target == "/" {
		return b.replaceRoot(mount)
	}
	flags, create := uint64(0), func(parent int, name string) error { return unix.Mkdirat(parent, name, 0o755) }
	if fileType(mount) != unix.S_IFDIR {
		flags, create = unix.O_NOFOLLOW, createFile
	}
	fd, err := b.ensure(target, flags, create)
	if err != nil {
		return err
	}
	return attach(mount, fd)
}

func (b *builder) replaceRoot(mount int) error {
	err := attach(mount, b.root)
	b.root = mount
	return err
}

func createFile(parent int, name string) error {
	return unix.Mknodat(parent, name, unix.S_IFREG|0o444, 0)
}

func (b *builder) directory(m *linkpb.Mount) error {
	fd, err := b.ensure(m.GetTarget(), 0, func(parent int, name string) error { return unix.Mkdirat(parent, name, m.GetMode()) })
	if err != nil || !m.GetOwned() || b.account == nil {
		return err
	}
	return unix.Fchownat(fd, "", int(b.account.GetUid()), int(b.account.GetGid()), unix.AT_EMPTY_PATH)
}

func (b *builder) symlink(text, target string) error {
	_, err := b.ensure(target, unix.O_NOFOLLOW, func(parent int, name string) error { return unix.Symlinkat(text, parent, name) })
	return err
}

// ensure opens target, and first has create make it, and its parents, if it is missing.
func (b *builder) ensure(target string, flags uint64, create func(parent int, name string) error) (int, error) {
	fd, err := b.lookUp(target, flags)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	directory, name := path.Dir(target), path.Base(target)
	parent, err := b.ensure(directory, 0, func(parent int, name string) error { return unix.Mkdirat(parent, name, 0o755) })
	if err != nil {
		return -1, err
	}
	if err = create(parent, name); errors.Is(err, unix.EROFS) {
		if parent, err = b.mirror(parent, directory); err == nil {
			err = create(parent, name)
		}
	}
	if err != nil {
		return -1, err
	}
	return b.lookUp(target, flags)
}

// mirror replaces a read-only directory with a tmpfs that has each of its entries mounted in it.
// A mount point can then be created there, without changing the original.
func (b *builder) mirror(directory int, target string) (int, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(directory, &stat); err != nil {
		return -1, err
	}
	entries, err := b.takeEntries(directory)
	if err != nil {
		return -1, err
	}
	copied, err := b.keep(newTmpfs(stat.Mode & 0o7777))
	if err != nil {
		return -1, err
	}
	b.unsealed = append(b.unsealed, copied)
	if target == "/" {
		err = b.replaceRoot(copied)
	} else {
		err = attach(copied, directory)
	}
	for name, entry := range entries {
		if err == nil {
			err = b.apply(&linkpb.Mount{Kind: linkpb.Mount_BIND, Target: path.Join(target, name)}, entry)
		}
	}
	return copied, err
}

func (b *builder) takeEntries(directory int) (map[string]source, error) {
	listing, err := os.ReadDir(pathOf(directory))
	if err != nil {
		return nil, err
	}
	entries := map[string]source{}
	for _, listed := range listing {
		var entry source
		fd, err := b.keep(openPath(directory, listed.Name(), unix.O_NOFOLLOW, unix.RESOLVE_BENEATH))
		switch {
		case isAbsent(err):
			continue
		case err == nil && fileType(fd) == unix.S_IFLNK:
			entry.link, err = readLink(fd)
		case err == nil:
			entry.fd, err = b.keep(cloneTree(fd, false))
		}
		if err != nil {
			return nil, err
		}
		entries[listed.Name()] = entry
	}
	return entries, nil
}
