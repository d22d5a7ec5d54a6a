//go:build linux

package snapshot

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// draftName is a checkpoint that is being written. A store has one writer, so the next replaces one that was killed.
const draftName = ".draft"

// Save makes the checkpoint id of the named parts of a generation, which nothing may change meanwhile.
// The checkpoint appears whole, and has reached the disk when Save returns.
func Save(store, id, generation string, parts []string, mapped Mapped) error {
	next, _, err := save(store, id, generation, parts, mapped, loadIndex(generation, store))
	if err == nil {
		_ = next.save(generation) // the next save reads more
	}
	return err
}

// SaveInto is Save into other, for a generation whose own store is left as it is. The two share what they both have.
func SaveInto(other, store, id, generation string, parts []string, mapped Mapped) error {
	_, m, err := save(other, id, generation, parts, mapped, loadIndex(generation, store))
	if err != nil {
		return err
	}
	needed := m.sources()
	if delete(needed, id); len(needed) == 0 {
		return nil
	}
	return share(store, needed, other)
}

func save(store, id, generation string, parts []string, mapped Mapped, known index) (index, *manifest, error) {
	top, err := os.Open(generation)
	if err != nil {
		return nil, nil, err
	}
	defer top.Close()
	draft := filepath.Join(store, draftName)
	_ = os.Remove(draft)
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer os.Remove(draft)
	defer file.Close()

	s := &saver{
		pack:   pack{id: id, file: file, stored: map[[sha256.Size]byte]content{}, buffer: make([]byte, 256<<10)},
		mapped: mapped, known: known, next: index{}, groups: map[uint64]int{}, manifest: manifest{Format: format},
	}
	for _, c := range known {
		s.stored[c.Sum] = c
	}
	for _, part := range parts {
		if err := s.visit(int(top.Fd()), part, 0); err != nil {
			return nil, nil, within(part, err)
		}
	}
	if _, err := file.Seek(s.size, io.SeekStart); err != nil {
		return nil, nil, err
	}
	if err := errors.Join(appendManifest(file, s.size, &s.manifest), file.Sync()); err != nil {
		return nil, nil, err
	}
	if err := os.Rename(draft, filepath.Join(store, id)); err != nil {
		return nil, nil, err
	}
	return s.next, &s.manifest, syncPath(store)
}

type saver struct {
	pack
	scratch
	manifest
	mapped      Mapped
	known, next index
	// groups has, by inode, the first entry of each file that has several names.
	groups map[uint64]int
}

func (s *saver) visit(dir int, name string, depth int) (err error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	e := entry{Depth: depth, Name: name, Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Device: stat.Rdev, Modified: stat.Mtim}
	// The overlay links its whiteouts to each other, which only saves inodes.
	if stat.Nlink > 1 && e.kind() != unix.S_IFDIR && e.kind() != unix.S_IFCHR {
		if s.groups[stat.Ino] == 0 {
			s.groups[stat.Ino] = len(s.Entries)
		}
		e.Group = s.groups[stat.Ino]
	}
	if e.Attributes, err = s.attributesOf(dir, name); err != nil {
		return err
	}
	switch e.kind() {
	case unix.S_IFLNK:
		e.Target, err = readLink(dir, name)
	case unix.S_IFREG:
		e.Content, err = s.contentOf(dir, name, &stat)
	}
	if s.Entries = append(s.Entries, e); err != nil || e.kind() != unix.S_IFDIR {
		return err
	}
	return s.visitAll(dir, name, depth+1)
}

func (s *saver) visitAll(parent int, name string, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	directory, err := open(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer directory.Close()
	names, err := sortedNames(directory)
	for i := 0; i < len(names) && err == nil; i++ {
		err = within(names[i], s.visit(int(directory.Fd()), names[i], depth))
	}
	return err
}

func (s *saver) contentOf(dir int, name string, stat *unix.Stat_t) (content, error) {
	if stat.Size == 0 {
		return content{}, nil
	}
	// A write through a mapping changes a file's times only the first time. Such a file is read now, and by the next save.
	isMapped := slices.Contains(s.mapped.Inodes, stat.Ino) || slices.Contains(s.mapped.Names, name)
	c, found := s.known[versionOf(stat)]
	if !found || isMapped {
		file, err := open(dir, name, unix.O_RDONLY)
		if err != nil {
			return c, err
		}
		defer file.Close()
		if c, err = s.add(file, stat.Size); err != nil {
			return c, err
		}
	}
	if !isMapped {
		s.next[versionOf(stat)] = c
	}
	return c, nil
}
