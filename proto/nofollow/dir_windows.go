package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// verbatim starts a path that Windows takes as it is written, so that an entry such as "nul" or "a." is that entry.
const verbatim = `\\?\`

// A Dir is an open directory. Windows renames no directory that is held so, nor any above it, and so its path stays true.
type Dir struct {
	path string
	held *os.File
}

// Current takes paths for names. It is not closed.
var Current Dir

// OpenDir follows the links in path. The caller closes the Dir.
func OpenDir(path string) (Dir, error) {
	held, err := os.Open(path)
	if err != nil {
		return Dir{}, bare(err)
	}
	if info, err := held.Stat(); err != nil || !info.IsDir() {
		_ = held.Close() // never read
		return Dir{}, syscall.ENOTDIR
	}
	return DirOf(held), nil
}

// DirOf is valid for as long as directory is open, and is not closed.
func DirOf(directory *os.File) Dir { return Dir{exactly(directory.Name()), directory} }

func exactly(path string) string {
	path, _ = filepath.Abs(path) // an empty result opens nothing
	switch {
	case strings.HasPrefix(path, verbatim), strings.HasPrefix(path, `\\.\`):
		return path
	case strings.HasPrefix(path, `\\`):
		return verbatim + "UNC" + path[1:]
	default:
		return verbatim + path
	}
}

// FD is for package stagefile.
func (d Dir) FD() int { return int(d.held.Fd()) }

// Close releases d.
func (d Dir) Close() { _ = d.held.Close() }

// pathOf refuses a name that would lead to another directory, or to a stream of a file's.
func (d Dir) pathOf(name string) (string, error) {
	switch {
	case d == Current:
		return exactly(name), nil
	case name == ".":
		return d.path, nil
	case name == "" || name == ".." || strings.ContainsAny(name, `/\:`):
		return "", errors.Join(syscall.EINVAL, CheckWindowsName(name))
	default:
		return strings.TrimSuffix(d.path, `\`) + `\` + name, nil
	}
}

// on calls use with the path of an entry that exists.
func (d Dir) on(name string, use func(path string) error) error {
	path, err := d.pathOf(name)
	if err != nil {
		return err
	}
	return bare(use(path))
}

// onNew also refuses a name that other programs could not open.
func (d Dir) onNew(name string, use func(path string) error) error {
	if err := CheckWindowsName(name); err != nil && d != Current {
		return err
	}
	return d.on(name, use)
}

func bare(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// Enter opens a directory. The caller closes it.
func (d Dir) Enter(name string) (Dir, error) {
	held, err := d.List(name)
	if err != nil {
		return Dir{}, err
	}
	return Dir{held.Name(), held}, nil
}

// List opens a directory for reading.
func (d Dir) List(name string) (*os.File, error) {
	file, stat, err := d.openExisting(name, os.O_RDONLY)
	if err == nil && !stat.IsDir() {
		_ = file.Close() // never read
		return nil, syscall.ENOTDIR
	}
	return file, err
}

// Open takes the flags of os.OpenFile, but O_CREATE only with O_EXCL, and no O_TRUNC.
func (d Dir) Open(name string, flag int, perm uint32) (file *os.File, err error) {
	if flag&os.O_EXCL == 0 {
		file, _, err = d.openExisting(name, flag)
		return file, err
	}
	err = d.onNew(name, func(path string) (err error) {
		file, err = os.OpenFile(path, flag, fs.FileMode(perm))
		return err
	})
	return file, err
}

// openExisting looks first, and then makes sure that it has opened the same. It cannot just
// open the reparse point itself, which for a file of OneDrive's has no content.
func (d Dir) openExisting(name string, flag int) (file *os.File, stat Stat, err error) {
	err = d.on(name, func(path string) error {
		seen, err := lstat(path)
		if err != nil {
			return err
		} else if !seen.IsDir() && !seen.IsRegular() {
			return syscall.ELOOP
		} else if file, err = os.OpenFile(path, flag, 0); err != nil {
			return err
		}
		if stat, _, err = statOf(syscall.Handle(file.Fd())); err != nil || stat.ID != seen.ID {
			_ = file.Close() // never used
			file = nil
			return syscall.ELOOP
		}
		return nil
	})
	return file, stat, err
}

// A Reader is a file that is open for reading.
type Reader = *os.File

// OpenReader is Open for reading, and also tells what it has opened.
func (d Dir) OpenReader(name string) (Reader, Stat, error) { return d.openExisting(name, os.O_RDONLY) }

// Stat describes d itself.
func (d Dir) Stat() (Stat, error) {
	stat, _, err := statOf(syscall.Handle(d.held.Fd()))
	return stat, err
}

// Lstat describes an entry.
func (d Dir) Lstat(name string) (stat Stat, err error) {
	if name == "." && d != Current {
		return d.Stat()
	}
	err = d.on(name, func(path string) (err error) {
		stat, err = lstat(path)
		return err
	})
	return stat, err
}

// Chmod does nothing: who may use a directory follows from the one around it.
func (Dir) Chmod(uint32) error { return nil }

// Mkdir makes a directory.
func (d Dir) Mkdir(name string, _ uint32) error {
	return d.onNew(name, func(path string) error { return os.Mkdir(path, 0o777) })
}

// Link makes name another name of source, which lies in from.
func (d Dir) Link(from Dir, source, name string) error {
	return from.on(source, func(source string) error {
		return d.onNew(name, func(path string) error { return os.Link(source, path) })
	})
}

// Rename replaces what is called name, unless that is a directory.
func (d Dir) Rename(old, name string) error {
	return d.on(old, func(old string) error {
		return d.onNew(name, func(path string) error {
			err := os.Rename(old, path)
			if !errors.Is(err, fs.ErrPermission) {
				return err
			}
			// Windows replaces neither a read-only file nor a link to a directory.
			switch there, _ := lstat(path); {
			case there.IsLink() && os.Remove(path) == nil:
			case there.IsRegular() && there.Mode&0o200 == 0 && os.Chmod(path, 0o644) == nil:
			default:
				return err
			}
			return os.Rename(old, path)
		})
	})
}

// Remove takes a file or a link.
func (d Dir) Remove(name string) error {
	return d.on(name, func(path string) error {
		if stat, err := lstat(path); err == nil && stat.IsDir() {
			return syscall.EISDIR
		}
		return os.Remove(path)
	})
}

// RemoveDir takes an empty directory.
func (d Dir) RemoveDir(name string) error { return d.on(name, syscall.Rmdir) }

// SetModified sets an entry's time, unless it is a link.
func (d Dir) SetModified(name string, modified time.Time) error {
	return d.on(name, func(path string) error {
		if stat, err := lstat(path); err != nil || stat.IsLink() {
			return err
		}
		return os.Chtimes(path, time.Now(), modified)
	})
}
