// Package publicfile tells the files that everyone may read from the others.
package publicfile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// PrivateIn returns the topmost paths at or below top that not everyone may read.
func PrivateIn(top string) (private []string, err error) {
	err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			return nil
		case errors.Is(err, fs.ErrPermission):
			private = append(private, name)
			return nil
		case err != nil:
			return err
		case entry.Type() == fs.ModeSymlink:
			return nil // a link leads only to what a sandbox has
		}
		needed := fs.FileMode(0o004)
		if entry.IsDir() {
			needed = 0o005
		}
		if info, err := entry.Info(); err == nil && info.Mode()&needed == needed {
			return nil
		}
		if private = append(private, name); entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return private, err
}
