package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// PrivateFiles are the daemon's own files and directories.
// They are held open so that Locate still finds them after a parent directory is renamed, and later Sessions hide them at the new path.
type PrivateFiles struct {
	paths []string
	held  []*os.File
}

// HoldPrivate opens those of paths that exist.
func HoldPrivate(paths []string) (*PrivateFiles, error) {
	p := &PrivateFiles{paths: paths}
	for _, path := range paths {
		file, err := os.OpenFile(path, unix.O_PATH, 0)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		p.held = append(p.held, file)
		var stat unix.Stat_t
		if unix.Fstat(int(file.Fd()), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1 {
			return nil, fmt.Errorf("%s has a second hard link, by which Sessions could read it: remove that one", path)
		}
	}
	return p, nil
}

// Locate returns what to hide now: each held file at its current path, and whatever is at its original path.
func (p *PrivateFiles) Locate() ([]*linkpb.Private, error) {
	var private []*linkpb.Private
	for _, file := range p.held {
		var stat unix.Stat_t
		path, err := os.Readlink(pathOf(int(file.Fd())))
		if err = errors.Join(err, unix.Fstat(int(file.Fd()), &stat)); err != nil {
			return nil, err
		}
		// Overlay file systems keep counting the link of a deleted file.
		if _, err := os.Lstat(path); err == nil || stat.Nlink > 0 && !strings.HasSuffix(path, " (deleted)") {
			private = append(private, &linkpb.Private{Path: path, Device: stat.Dev, Inode: stat.Ino})
		}
	}
	for _, path := range p.paths {
		private = append(private, &linkpb.Private{Path: path})
	}
	return private, nil
}

// hidePrivate masks the daemon's files in the old root.
// Every mount of the view is copied from that, so the masks appear wherever the files would have.
func (b *builder) hidePrivate(private []*linkpb.Private) error {
	// All are opened first, since one may lie in another.
	found := map[[2]uint64]int{}
	for _, p := range private {
		fd, err := b.keep(openPath(unix.AT_FDCWD, p.GetPath(), 0, 0))
		var stat unix.Stat_t
		if err == nil {
			err = unix.Fstat(fd, &stat)
		}
		switch {
		case p.GetInode() != 0 && (stat.Dev != p.GetDevice() || stat.Ino != p.GetInode()):
			return fmt.Errorf("cannot hide %s: it has just been moved", p.GetPath())
		case err == nil:
			found[[2]uint64{stat.Dev, stat.Ino}] = fd
		case !isAbsent(err):
			return fmt.Errorf("cannot hide %s: %w", p.GetPath(), err)
		}
	}
	for _, fd := range found {
		if err := b.hide(fd, true); err != nil {
			return fmt.Errorf("cannot hide the daemon's own files: %w", err)
		}
	}
	return nil
}

// openParents opens, in the old root, the directories and links that lead to the daemon's files.
func (b *builder) openParents(private []*linkpb.Private) (map[string]int, error) {
	parents := map[string]int{}
	for _, p := range private {
		if subpath.Within("/dev", p.GetPath()) || subpath.Within("/proc", p.GetPath()) {
			continue // every view replaces these
		}
		parent := p.GetPath()
		if _, err := os.Readlink(parent); err != nil { // a mask covers what a link leads to, and not the link
			parent = filepath.Dir(parent)
		}
		for ; len(parent) > 1 && parents[parent] == 0; parent = filepath.Dir(parent) {
			fd, err := b.keep(openPath(unix.AT_FDCWD, parent, unix.O_NOFOLLOW, 0))
			if err == nil {
				parents[parent] = fd
			} else if !isAbsent(err) {
				return nil, fmt.Errorf("cannot hide %s: %w", p.GetPath(), err)
			}
		}
	}
	return parents, nil
}

// pin mounts on each of parents, so that the Session cannot rename one and put its own files where the
// daemon reads a token or writes output. The kernel refuses to rename or remove what is a mount point
// anywhere in the namespace, so the mounts can go in the old root, where the Session does not see them.
func (b *builder) pin(parents map[string]int) error {
	for parent, fd := range parents {
		if err := b.hide(fd, true); err != nil {
			return fmt.Errorf("cannot hold %s in place: %w", parent, err)
		}
	}
	return nil
}

func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }
