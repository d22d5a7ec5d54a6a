package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// An Entry is an image, and the references that last meant it.
type Entry struct {
	Info
	References []string `json:"references"`
}

// List returns the images, the newest first. With an error, it still returns those that it could read.
func (s *Store) List() (entries []Entry, failures error) {
	trees, failures := children(filepath.Join(s.directory, treesName))
	references := referencesByID(s.directory)
	for _, tree := range trees {
		if info, err := readInfo(tree); err == nil {
			entries = append(entries, Entry{info, append([]string{}, references[info.ID]...)})
		} else if _, gone := os.Lstat(tree); gone == nil {
			failures = errors.Join(failures, err)
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Stored.Compare(a.Stored) })
	return entries, failures
}

// Prune removes every image that nobody holds and that inUse does not name, and returns them.
// It calls inUse once nobody can take hold of the others, so an image that passes from a holder to a sandbox is safe.
//
// That includes images that were unpacked with other IDs, as before the uidmap package was installed.
func (s *Store) Prune(ctx context.Context, inUse func() (ids []string, _ error)) (removed []Entry, _ error) {
	directories, failures := children(filepath.Dir(s.directory))
	for _, directory := range directories {
		entries, err := discardUnused(directory, inUse)
		removed = append(removed, entries...)
		failures = errors.Join(failures, err, s.sweep(ctx, directory))
		pointers, _ := children(filepath.Join(directory, referencesName))
		for _, path := range pointers {
			if p, err := readPointer(path); err == nil && slices.ContainsFunc(entries, func(e Entry) bool { return e.ID == p.ID }) {
				_ = os.Remove(path) // one that stays only points at nothing
			}
		}
	}
	return removed, failures
}

// discardUnused moves trees to where sweep removes them.
func discardUnused(directory string, inUse func() ([]string, error)) (discarded []Entry, _ error) {
	trees, err := children(filepath.Join(directory, treesName))
	if err != nil {
		return nil, err
	}
	var unheld []string
	for _, tree := range trees {
		if lock, err := lockDirectory(tree, aloneOrFail); err == nil {
			defer lock.Close()
			unheld = append(unheld, tree)
		}
	}
	used, err := inUse()
	if err != nil {
		return nil, fmt.Errorf("find the images that are in use: %w", err)
	}
	for _, tree := range trees {
		if info, err := readInfo(tree); err == nil && (slices.Contains(used, info.ID) || !slices.Contains(unheld, tree)) {
			used = append(used, info.Base)
		}
	}
	references := referencesByID(directory)
	for _, tree := range unheld {
		id := "sha256:" + filepath.Base(tree)
		if slices.Contains(used, id) {
			continue
		}
		info, _ := readInfo(tree) // a damaged one goes too
		info.ID = id
		if err := os.Rename(tree, filepath.Join(directory, workName, rand.Text())); err != nil {
			return discarded, err
		}
		discarded = append(discarded, Entry{info, append([]string{}, references[id]...)})
	}
	// A crash must not bring back a tree that has lost some of its files.
	if len(discarded) > 0 {
		err = syncDirectory(filepath.Join(directory, treesName))
	}
	return discarded, err
}

// sweep removes what nobody is working on.
func (s *Store) sweep(ctx context.Context, directory string) error {
	paths, failures := children(filepath.Join(directory, workName))
	for _, path := range paths {
		lock, err := lockDirectory(path, aloneOrFail)
		if err != nil {
			continue
		}
		if err := cmp.Or(s.namespace.RemoveAll(ctx, path), lock.Close()); err != nil {
			if directory != s.directory {
				err = fmt.Errorf("it was unpacked with IDs that this user no longer has, so root must: %w", err)
			}
			failures = errors.Join(failures, fmt.Errorf("remove %s: %w", path, err))
		}
	}
	return failures
}

func referencesByID(directory string) map[string][]string {
	references := map[string][]string{}
	paths, _ := children(filepath.Join(directory, referencesName))
	for _, path := range paths {
		if p, err := readPointer(path); err == nil && !slices.Contains(references[p.ID], p.Reference) {
			references[p.ID] = append(references[p.ID], p.Reference)
			slices.Sort(references[p.ID])
		}
	}
	return references
}

// children returns none for a directory that is absent.
func children(directory string) (paths []string, _ error) {
	entries, err := os.ReadDir(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		paths = append(paths, filepath.Join(directory, entry.Name()))
	}
	return paths, err
}
