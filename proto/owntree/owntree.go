// Package owntree removes a tree of this account's, whatever modes a command has left in it.
package owntree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Remove is os.RemoveAll, and also empties the directories that their owner may not list or write.
func Remove(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if parent, err := os.OpenRoot(filepath.Dir(path)); err == nil {
		defer parent.Close()
		unlock(parent, filepath.Base(path))
	}
	return os.RemoveAll(path)
}

// unlock does what it can. The removal then tells what is left.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() || parent.Chmod(name, 0o700) != nil {
		return
	}
	directory, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer directory.Close()
	entries, _ := fs.ReadDir(directory.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(directory, entry.Name())
		}
	}
}
