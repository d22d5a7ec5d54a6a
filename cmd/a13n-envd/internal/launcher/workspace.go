package launcher

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/proto/owntree"
)

// makeWorkspace gives a generation that has none a copy of the image's /workspace.
func (s *sandbox) makeWorkspace() error {
	if err := os.Mkdir(launch.Workspace, 0o755); errors.Is(err, fs.ErrExist) {
		return reopenWorkspace()
	} else if err != nil {
		return err
	}
	if err := os.Chown(launch.Workspace, s.uid, s.gid); err != nil || s.Machine != nil {
		return err
	}
	original, err := s.keep(openPath(s.image, workspacePath, unix.O_DIRECTORY, unix.RESOLVE_IN_ROOT))
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	c := copier{linked: map[uint64]string{}}
	if err := c.copyAll(pathOf(original), launch.Workspace); err != nil {
		return fmt.Errorf("copy the image's %s: %w", workspacePath, err)
	}
	if c.copied == 0 || s.Volatile {
		return nil
	}
	copied, err := os.Open(launch.Workspace)
	if err != nil {
		return err
	}
	defer copied.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(copied.Fd())))
}

// reopenWorkspace restores the owner's search permission on the workspace, which `chmod -R 644 .` removes.
// Without it no Session could start there, not even to repair it or to copy files out.
func reopenWorkspace() error {
	const ownerEnters = 0o100
	info, err := os.Lstat(launch.Workspace)
	if err != nil || info.Mode()&ownerEnters != 0 {
		return err
	}
	return os.Chmod(launch.Workspace, info.Mode()|ownerEnters)
}

// A copier copies a tree by path, which is safe since nothing else changes either tree. It follows no link.
type copier struct {
	copied int
	// linked has, by inode, the copy of each file that has several names.
	linked map[uint64]string
}

func (c *copier) copyAll(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil {
			err = c.copyEntry(from+"/"+entry.Name(), to+"/"+entry.Name())
		}
	}
	return err
}

func (c *copier) copyEntry(from, to string) (err error) {
	var stat unix.Stat_t
	if err := unix.Lstat(from, &stat); err != nil {
		return err
	}
	c.copied++
	switch kind := stat.Mode & unix.S_IFMT; {
	case c.linked[stat.Ino] != "":
		return os.Link(c.linked[stat.Ino], to)
	case kind == unix.S_IFDIR:
		if err = os.Mkdir(to, 0o700); err == nil {
			err = c.copyAll(from, to)
		}
	case kind == unix.S_IFREG:
		if err = owntree.CopyFile(from, to); stat.Nlink > 1 {
			c.linked[stat.Ino] = to
		}
	case kind == unix.S_IFLNK:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	case kind == unix.S_IFIFO:
		err = unix.Mkfifo(to, 0o600)
	default:
		return nil
	}
	// The owner comes first: changing it clears the set-ID bits and the file's capabilities.
	if err = cmp.Or(err, os.Lchown(to, int(stat.Uid), int(stat.Gid))); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		err = cmp.Or(copyAttributes(from, to), unix.Chmod(to, stat.Mode&^unix.S_IFMT))
	}
	return cmp.Or(err, unix.UtimesNanoAt(unix.AT_FDCWD, to, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
}

func copyAttributes(from, to string) error {
	const longest = 64 << 10 // Linux's limit on a list of names, and on a value
	if size, err := unix.Llistxattr(from, nil); err != nil || size == 0 {
		return nil // the file system may have none
	}
	names, value := make([]byte, longest), make([]byte, longest)
	size, err := unix.Llistxattr(from, names)
	if err != nil {
		return err
	}
	for name := range bytes.SplitSeq(names[:size-1], []byte{0}) {
		if bytes.HasPrefix(name, []byte("security.")) && string(name) != "security.capability" {
			continue // the machine sets security labels itself
		}
		n, err := unix.Lgetxattr(from, string(name), value)
		if err == nil {
			err = unix.Lsetxattr(to, string(name), value[:n], 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
