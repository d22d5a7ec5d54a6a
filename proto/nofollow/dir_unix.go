//go:build unix

package nofollow

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Dir is an open directory: here, its descriptor, which may have O_PATH.
type Dir int

// Current takes paths for names. It is not closed.
const Current = Dir(unix.AT_FDCWD)

// OpenDir follows the links in path. The caller closes the Dir.
func OpenDir(path string) (Dir, error) {
	fd, err := unix.Open(path, searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return Dir(fd), err
}

// DirOf is valid for as long as directory is open, and is not closed.
func DirOf(directory *os.File) Dir { return Dir(directory.Fd()) }

// FD is for package stagefile.
func (d Dir) FD() int { return int(d) }

// Close releases d.
func (d Dir) Close() { _ = unix.Close(int(d)) }

func (d Dir) open(name string, flag int, perm uint32) (int, error) {
	for {
		fd, err := unix.Openat(int(d), name, flag|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, perm)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Enter opens a directory, which need not be readable. The caller closes it.
func (d Dir) Enter(name string) (Dir, error) {
	fd, err := d.open(name, searchOnly|unix.O_DIRECTORY, 0)
	return Dir(fd), err
}

// List opens a directory for reading.
func (d Dir) List(name string) (*os.File, error) {
	return fileOf(d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0))
}

// Open takes the flags of os.OpenFile. It does not wait for a FIFO's other end.
func (d Dir) Open(name string, flag int, perm uint32) (*os.File, error) {
	if flag&os.O_EXCL == 0 {
		flag |= unix.O_NONBLOCK
	}
	return fileOf(d.open(name, flag, perm))
}

func fileOf(fd int, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), openedName), nil
}

// A Reader is a file that makes only the system calls asked of it: an os.File would add three to the five that a small file takes.
type Reader int

// OpenReader is Open for reading, and also tells what it has opened.
func (d Dir) OpenReader(name string) (Reader, Stat, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1, Stat{}, err
	}
	stat, err := Dir(fd).Stat()
	if err != nil {
		unix.Close(fd)
	}
	return Reader(fd), stat, err
}

func (r Reader) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(r), p); {
		case err == nil && n == 0:
			return 0, io.EOF
		case !errors.Is(err, unix.EINTR):
			return max(n, 0), err
		}
	}
}

// Close releases r.
func (r Reader) Close() error { return unix.Close(int(r)) }

// Stat describes d itself.
func (d Dir) Stat() (Stat, error) {
	var raw unix.Stat_t
	err := unix.Fstat(int(d), &raw)
	return statOf(&raw), err
}

// Lstat describes an entry.
func (d Dir) Lstat(name string) (Stat, error) {
	var raw unix.Stat_t
	err := unix.Fstatat(int(d), name, &raw, unix.AT_SYMLINK_NOFOLLOW)
	return statOf(&raw), err
}

//nolint:unconvert // the widths differ between systems
func statOf(raw *unix.Stat_t) Stat {
	return Stat{
		Mode: uint32(raw.Mode), Size: raw.Size, ID: ID{uint64(raw.Dev), raw.Ino}, Links: uint64(raw.Nlink),
		Modified: time.Unix(raw.Mtim.Unix()), Changed: time.Unix(raw.Ctim.Unix()), UID: raw.Uid, GID: raw.Gid, Rdev: uint64(raw.Rdev),
	}
}

// Readlink returns a link's target.
func (d Dir) Readlink(name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(d), name, target[:])
	return string(target[:max(n, 0)]), err
}

// Mkdir makes a directory.
func (d Dir) Mkdir(name string, perm uint32) error { return unix.Mkdirat(int(d), name, perm) }

// Symlink makes name a link to target.
func (d Dir) Symlink(target, name string) error { return unix.Symlinkat(target, int(d), name) }

// Link makes name another name of source, which lies in from.
func (d Dir) Link(from Dir, source, name string) error {
	return unix.Linkat(int(from), source, int(d), name, 0)
}

// Rename replaces what is called name, unless that is a directory.
func (d Dir) Rename(old, name string) error { return unix.Renameat(int(d), old, int(d), name) }

// Remove takes a file or a link.
func (d Dir) Remove(name string) error { return unix.Unlinkat(int(d), name, 0) }

// RemoveDir takes an empty directory.
func (d Dir) RemoveDir(name string) error { return unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR) }

// SetModified sets an entry's time.
func (d Dir) SetModified(name string, modified time.Time) error {
	written, err := unix.TimeToTimespec(modified)
	if err != nil {
		return err
	}
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), written}
	return unix.UtimesNanoAt(int(d), name, times, unix.AT_SYMLINK_NOFOLLOW)
}
