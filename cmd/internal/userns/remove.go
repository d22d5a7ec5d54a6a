package userns

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

var removeAll = Register("remove", func(name string, _ []*os.File) (struct{}, error) {
	return struct{}{}, os.RemoveAll(name)
})

// RemoveAll is os.RemoveAll for a tree whose files have any of the namespace's owners, and any modes.
// The directory that holds path is the user's, and has a group of the namespace: see [Mapping.Give].
func (m Mapping) RemoveAll(ctx context.Context, path string) error {
	// Root needs no job, and one ID needs it only for a directory that its owner may not write.
	// In a Range, an attempt would walk the whole tree for nothing.
	remove := os.RemoveAll
	if m.Kind == Range {
		remove = os.Remove
	}
	if err := remove(path); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if m.Kind == Root {
		return err
	}
	_, err := removeAll.Run(ctx, m, filepath.Base(path), Options{Dir: filepath.Dir(path)})
	return err
}

// RemoveAll takes a path that is relative to the Runner's Dir.
func (r *Runner) RemoveAll(path string) error {
	_, err := removeAll.RunIn(r, path)
	return err
}
