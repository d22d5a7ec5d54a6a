package history

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

type digest = [sha256.Size]byte

// An entry is all that history keeps of one name. It never changes, and nil means that there is no such name.
type entry struct {
	// mode includes the file type.
	mode, uid, gid uint32
	// modified is zero for a directory.
	modified unix.Timespec
	// size and sum are a regular file's. sum is zero if its content is not kept.
	size int64
	sum  digest
	// target is set for a symbolic link, and device for a device file.
	target string
	device uint64
	// attributes are the extended ones, as encodeAttributes gives them.
	attributes string
}

func (e *entry) kind() uint32 {
	if e == nil {
		return 0
	}
	return e.mode & unix.S_IFMT
}

func (e *entry) isDirectory() bool { return e.kind() == unix.S_IFDIR }

func (e *entry) isFile() bool { return e.kind() == unix.S_IFREG }

// isKept reports whether e is a file whose content was stored.
func (e *entry) isKept() bool { return e.isFile() && e.sum != digest{} }

// isUnkept reports whether e is a file that is known only by its size and time.
func (e *entry) isUnkept() bool { return e.isFile() && e.sum == digest{} }

func equal(a, b *entry) bool { return a == b || a != nil && b != nil && *a == *b }

// sameContent reports whether a and b differ at most in mode, owner, attributes and time.
func sameContent(a, b *entry) bool {
	return a != nil && b != nil && a.kind() == b.kind() && a.size == b.size && a.sum == b.sum && a.target == b.target && a.device == b.device &&
		(!a.isUnkept() || a.modified == b.modified)
}

// alike reports whether a and b differ at most in time.
func alike(a, b *entry) bool {
	return a == b || sameContent(a, b) && a.mode == b.mode && a.uid == b.uid && a.gid == b.gid && a.attributes == b.attributes
}

func (e *entry) describe() *eipv1.Entry {
	if e == nil {
		return nil
	}
	described := &eipv1.Entry{Kind: eipv1.EntryKind_OTHER, Mode: e.mode &^ unix.S_IFMT}
	switch e.kind() {
	case unix.S_IFDIR:
		described.Kind = eipv1.EntryKind_DIRECTORY
	case unix.S_IFLNK:
		described.Kind, described.Target = eipv1.EntryKind_SYMLINK, []byte(e.target)
	case unix.S_IFREG:
		described.Kind, described.Size = eipv1.EntryKind_FILE, uint64(e.size)
		if e.isKept() {
			described.Sha256 = e.sum[:]
		}
	}
	return described
}

// A change is the entry at one path in two states. The path is as Sessions see it.
type change struct {
	path          string
	before, after *entry
}

func (c change) reversed() change { return change{c.path, c.after, c.before} }

// isOnlyOfTime reports whether c changes only the modification time.
// Such a change is stored and restored, but makes no step and is not listed.
func (c change) isOnlyOfTime() bool { return alike(c.before, c.after) }

func (c change) describe() *eipv1.EntryChange {
	return &eipv1.EntryChange{Path: []byte(c.path), Before: c.before.describe(), After: c.after.describe()}
}

// A changeSet is the net effect of the changes that were added to it, by path.
type changeSet map[string]change

// add takes a change that came after those in s.
func (s changeSet) add(c change) {
	if earlier, found := s[c.path]; found {
		c.before = earlier.before
	}
	if equal(c.before, c.after) {
		delete(s, c.path)
	} else {
		s[c.path] = c
	}
}

// sorted returns the changes by path, and so each directory before its entries.
func (s changeSet) sorted() []change {
	return slices.SortedFunc(maps.Values(s), func(a, b change) int { return strings.Compare(a.path, b.path) })
}
