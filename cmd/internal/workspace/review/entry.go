package review

import (
	"cmp"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/autorun"
)

type digest = [sha256.Size]byte

// A kind is stored, so its numbers stay.
type kind uint8

const (
	absent kind = iota
	regular
	symlink
	directory
	// special is a FIFO, socket or device.
	special
	// unkept is a file of the sandbox's that is too large for its history, and so has no sum.
	unkept
)

// An entry is what a tree has at one path. The zero value is nothing.
type entry struct {
	Kind kind
	// Mode has the permission bits.
	Mode uint32
	// Size and Sum are those of a regular file's content.
	Size int64
	Sum  digest
	// Target is a link's.
	Target string
}

func (e entry) exists() bool { return e.Kind != absent }

// isFile also holds for a link.
func (e entry) isFile() bool { return e.Kind == regular || e.Kind == symlink || e.Kind == unkept }

func (e entry) isExecutable() bool { return e.Kind == regular && e.Mode&0o100 != 0 }

// file returns nothing for what is neither a file nor a link.
func (e entry) file() entry {
	if e.isFile() {
		return e
	}
	return entry{}
}

func (e entry) sameContent(other entry) bool {
	return e.Kind == other.Kind && e.Size == other.Size && e.Sum == other.Sum && e.Target == other.Target
}

func (e entry) same(other entry) bool {
	return e.sameContent(other) && e.isExecutable() == other.isExecutable()
}

// withExecutable lets whoever may read e run it, or nobody.
func (e entry) withExecutable(executable bool) entry {
	if e.Kind != regular || executable == e.isExecutable() {
		return e
	} else if executable {
		e.Mode |= 0o100 | e.Mode&0o444>>2
	} else {
		e.Mode &^= 0o111
	}
	return e
}

// A change is a path at which two trees differ.
type change struct {
	path string
	// from is where a renamed file was, and before is then what was there.
	from          string
	before, after entry
}

// origin is the path of before.
func (c change) origin() string { return cmp.Or(c.from, c.path) }

func sortChanges(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
}

// parentsOf returns the directories around path, outermost first, without the project itself.
func parentsOf(path string) (parents []string) {
	for i := range len(path) {
		if path[i] == '/' {
			parents = append(parents, path[:i])
		}
	}
	return parents
}

// isPlainPath reports whether a path of the sandbox's is clean, and stays below where it starts.
func isPlainPath(name string) bool {
	return name != "" && path.Clean("/"+name) == "/"+name && !strings.Contains(name, "\x00")
}

// isInDotGit reports whether some file system would take a part of path for ".git".
func isInDotGit(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && (name[0] == '.' || name[0] >= 0x80) && autorun.Fold(name) == ".git" {
			return true
		}
	}
	return false
}
