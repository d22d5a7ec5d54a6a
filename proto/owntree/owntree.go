// Package owntree copies and removes files of this account's.
package owntree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// CopyFile makes the file to, with the content of from. Only its owner can open it.
func CopyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}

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
