// Package tartree moves entries between directories and tar streams, by
// descriptor and without following links. It is what package archive shares with
// the daemon's overlays; to copy a tree, use archive.
//
// A failure that concerns one entry is an *fs.PathError with its name in the stream.
package tartree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	bufferBytes = 128 << 10
	// maxDepth bounds the descriptors in use: each level holds one.
	maxDepth = 1024
	// keptMode leaves out setuid and setgid.
	keptMode = 0o777 | unix.S_ISVTX
)

type depthError struct{}

func (depthError) Error() string { return fmt.Sprintf("more than %d directories deep", maxDepth) }

// An Entry is something on disk that is to be packed.
type Entry struct {
	// Dir is the descriptor of the directory in which it is called Base.
	Dir  int
	Base string
	// Name is what the stream calls it.
	Name string
	Stat unix.Stat_t

	depth int
}

// Type returns the S_IFMT bits of e's mode.
func (e *Entry) Type() uint32 { return uint32(e.Stat.Mode) & unix.S_IFMT } //nolint:unconvert // narrower on macOS

// Each visits what is in the directory e, in order of name. An Entry is valid
// only during its visit.
func (e *Entry) Each(visit func(*Entry) error) error {
	if e.depth > maxDepth {
		return packError(e.Name, depthError{})
	}
	dir, err := openFile(e.Dir, e.Base, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return packError(e.Name, err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return packError(e.Name, err)
	}
	slices.Sort(names)

	child := Entry{Dir: int(dir.Fd()), depth: e.depth + 1}
	for _, name := range names {
		child.Base, child.Name = name, path.Join(e.Name, name)
		switch err := unix.Fstatat(child.Dir, name, &child.Stat, unix.AT_SYMLINK_NOFOLLOW); {
		case errors.Is(err, unix.ENOENT): // removed since the listing
		case err != nil:
			return packError(child.Name, err)
		default:
			if err := visit(&child); err != nil {
				return err
			}
		}
	}
	return nil
}

func packError(name string, err error) error { return entryError("pack", name, err) }

func entryError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: printable(name), Err: err}
}

// printable quotes a name, which may hold anything, for a message.
func printable(name string) string { return fmt.Sprintf("%.1024q", name) }

func openAt(dir int, name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func openFile(dir int, name string, flags int, mode uint32) (*os.File, error) {
	fd, err := openAt(dir, name, flags, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "the file"), nil // entryError adds the name
}
