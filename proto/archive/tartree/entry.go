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
	"path"
	"slices"
	"syscall"

	"a13n-sandbox/proto/nofollow"
)

const (
	bufferBytes = 128 << 10
	// maxDepth bounds the descriptors in use: each level holds one.
	maxDepth = 1024
	// keptMode leaves out setuid and setgid.
	keptMode = 0o777 | syscall.S_ISVTX
)

type depthError struct{}

func (depthError) Error() string { return fmt.Sprintf("more than %d directories deep", maxDepth) }

// An Entry is something on disk that is to be packed.
type Entry struct {
	// Dir is the directory in which it is called Base.
	Dir  nofollow.Dir
	Base string
	// Name is what the stream calls it.
	Name string
	nofollow.Stat
	// HasMode says that the mode is known to be right, also on a system that keeps none.
	HasMode bool
	// Target, unless it is empty, is that of a link for which a file stands in.
	Target string

	depth int
}

// At returns the entry that is at path, under a name. It follows no link at the end of path.
func At(path, name string) (*Entry, error) {
	stat, err := nofollow.Lstat(path)
	return &Entry{Dir: nofollow.Current, Base: path, Name: name, Stat: stat}, err
}

// InferMode makes a script or a program executable, on a system that has no execute bit.
func (e *Entry) InferMode() {
	if !nofollow.HasModes && !e.HasMode && e.IsRegular() && e.Dir.LooksRunnable(e.Base) {
		e.Mode |= 0o111
	}
}

// Each visits what is in the directory e, in order of name. An Entry is valid
// only during its visit.
func (e *Entry) Each(visit func(*Entry) error) error {
	if e.depth > maxDepth {
		return packError(e.Name, depthError{})
	}
	dir, err := e.Dir.List(e.Base)
	if err != nil {
		return packError(e.Name, err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return packError(e.Name, err)
	}
	slices.Sort(names)

	var child Entry
	inner := nofollow.DirOf(dir)
	for _, name := range names {
		child = Entry{Dir: inner, Base: name, Name: path.Join(e.Name, name), depth: e.depth + 1}
		switch child.Stat, err = child.Dir.Lstat(name); {
		case errors.Is(err, fs.ErrNotExist): // removed since the listing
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
