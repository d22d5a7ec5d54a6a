package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// lockPause is how often the lock of a tree in the making is tried: a flock that waits could not be cancelled.
const lockPause = 20 * time.Millisecond

// make returns the image of info's ID. If the store lacks it, fill passes its layers to unpack, the lowest first.
func (s *Store) make(ctx context.Context, info Info, fill func(unpack func(io.Reader) error) error) (*Image, error) {
	name, err := treeName(info.ID)
	if err != nil {
		return nil, err
	}
	work := filepath.Join(s.directory, workName, name)
	for {
		if image, err := s.ByID(info.ID); !errors.Is(err, fs.ErrNotExist) {
			return image, err
		}
		if err := s.makeDirectories(); err != nil {
			return nil, err
		}
		_ = s.sweep(ctx, s.directory) // Prune reports what cannot be removed
		if err := os.Mkdir(work, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		lock, err := lockDirectory(work, aloneOrFail)
		if err == nil {
			return s.build(ctx, lock, info, fill)
		} else if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPause):
		}
	}
}

// build fills the locked directory and makes it a tree. The lock passes to the Image.
func (s *Store) build(ctx context.Context, lock *os.File, info Info, fill func(unpack func(io.Reader) error) error) (_ *Image, err error) {
	work, isTree := lock.Name(), false
	defer func() {
		if !isTree {
			_ = s.namespace.RemoveAll(context.WithoutCancel(ctx), work) // or the next sweep does
			_ = lock.Close()
		}
	}()
	// Since the last look, another process may have finished this image, or been killed in it.
	if image, err := s.ByID(info.ID); !errors.Is(err, fs.ErrNotExist) {
		return image, err
	}
	if err := cmp.Or(s.namespace.Give(work), s.namespace.RemoveAll(ctx, filepath.Join(work, rootName))); err != nil {
		return nil, err
	}
	layers := 0
	unpack := func(layer io.Reader) error {
		layers++
		return s.namespace.Unpack(ctx, work, io.TeeReader(layer, counter(func(bytes int) { info.SizeBytes += int64(bytes) })), lock)
	}
	if err = fill(unpack); err == nil && layers == 0 {
		err = unpack(strings.NewReader("")) // which makes the root
	}
	if err != nil {
		return nil, err
	}
	info.Stored = time.Now().UTC().Truncate(time.Second)
	content, err := json.Marshal(infoFile{format, info})
	if err != nil {
		return nil, err
	}
	// Sandboxes will depend on these files, so they are on the disk before their name is.
	if err := cmp.Or(os.WriteFile(filepath.Join(work, infoName), content, 0o600), syncFileSystem(lock)); err != nil {
		return nil, err
	}
	tree := filepath.Join(s.directory, treesName, filepath.Base(work))
	if err := os.Rename(work, tree); err != nil {
		return nil, err
	}
	isTree = true
	if err := cmp.Or(flock(lock, shared), syncDirectory(filepath.Dir(tree))); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Image{info, filepath.Join(tree, rootName), lock}, nil
}

func (s *Store) makeDirectories() error {
	for _, name := range []string{"..", ".", referencesName, treesName, workName} {
		path := filepath.Join(s.directory, name)
		if err := cmp.Or(os.MkdirAll(path, 0o700), s.namespace.Give(path)); err != nil {
			return err
		}
	}
	return nil
}

// lockDirectory fails with [fs.ErrNotExist] if the directory was renamed or removed by the lock's last holder.
func lockDirectory(path string, how int) (*os.File, error) {
	for {
		file, err := os.OpenFile(path, os.O_RDONLY|onlyDirectory, 0)
		if err != nil {
			return nil, err
		}
		if err := flock(file, how); err != nil {
			_ = file.Close()
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		held, heldErr := file.Stat()
		named, err := os.Lstat(path)
		if err = cmp.Or(heldErr, err); err == nil && os.SameFile(held, named) {
			return file, nil
		}
		if _ = file.Close(); err != nil {
			return nil, err
		}
	}
}

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// A counter is told the length of each write.
type counter func(bytes int)

func (c counter) Write(p []byte) (int, error) {
	c(len(p))
	return len(p), nil
}

type unmetered struct{}

func (unmetered) Add(int)      {}
func (unmetered) Finish(error) {}
