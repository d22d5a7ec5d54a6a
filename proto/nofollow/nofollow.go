// Package nofollow works on the entries of an open directory, on any system, and follows no link or junction.
//
// A name is that of one entry, or "." for the directory itself. Errors are the system's own, and name no path.
// A link where a file or a directory is wanted is [syscall.ELOOP] or [syscall.ENOTDIR].
//
// Windows has no modes: a file has 0644, or 0444 if it is read-only, and a directory 0755. Where it
// allows no link, a plain file holds the target, as in Git's checkouts, and counts as that link here.
package nofollow

import (
	"io"
	"os"
	"runtime"
	"syscall"
	"time"
)

// HasModes says that this system keeps execute bits.
const HasModes = runtime.GOOS != "windows"

// openedName is what the errors of an opened file call it. The caller knows the name, which may hold anything.
const openedName = "the file"

// An ID is a file under any of its names.
type ID struct{ Device, Number uint64 }

// A Stat describes an entry.
type Stat struct {
	// Mode has the type and the permissions, as in stat(2).
	Mode  uint32
	Size  int64
	ID    ID
	Links uint64
	// Changed is when the content, the mode or the name last was. No program can set it.
	Modified, Changed time.Time
	// These are zero on Windows.
	UID, GID uint32
	Rdev     uint64
	// IsReparsePoint is for Windows, where a file that a cloud or a filter provides is one too.
	IsReparsePoint bool
}

// Type returns the S_IFMT bits of the mode.
func (s *Stat) Type() uint32 { return s.Mode & syscall.S_IFMT }

// IsDir is false for a link to a directory.
func (s *Stat) IsDir() bool { return s.Type() == syscall.S_IFDIR }

// IsRegular reports whether it is a plain file.
func (s *Stat) IsRegular() bool { return s.Type() == syscall.S_IFREG }

// IsLink also holds for a junction.
func (s *Stat) IsLink() bool { return s.Type() == syscall.S_IFLNK }

// Lstat describes what is at path. It follows the links on the way, but none at the end.
func Lstat(path string) (Stat, error) { return Current.Lstat(path) }

// StatOf describes an open file.
func StatOf(file *os.File) (Stat, error) { return DirOf(file).Stat() }

// LooksRunnable reports whether the file name starts as a script or a program for Linux does.
// That stands in for the execute bit on a system that has none.
func (d Dir) LooksRunnable(name string) bool {
	file, err := d.Open(name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [4]byte
	_, _ = io.ReadFull(file, start[:]) // a shorter file leaves zeros
	return string(start[:2]) == "#!" || string(start[:]) == "\x7fELF"
}
