package state

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds a directory.
var ErrLocked = errors.New("another process holds it")

// Lock makes a private directory that survives a crash, and claims it until
// Close or the end of the process.
func Lock(path string) (io.Closer, error) {
	directory, err := lock(path, unix.LOCK_EX|unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil, ErrLocked
	case err != nil:
		return nil, unusable("state", path, "A13N_ENVD_STATE_DIR", err)
	default:
		return directory, nil
	}
}

func lock(path string, how int) (*os.File, error) {
	if err := makeDurableDirectory(path); err != nil {
		return nil, err
	}
	directory, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := flock(directory, how); err != nil {
		return nil, errors.Join(err, directory.Close())
	}
	return directory, nil
}

// Replace gives path this content, for its owner alone to read. After a crash
// the file is wholly old or wholly new. The caller has locked its directory.
func Replace(path, content string) error {
	// The lock makes a fixed name safe, and the next call then removes what a killed daemon left.
	staged := path + ".new"
	if err := os.Remove(staged); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(staged) // if it is still there
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return syncParent(path)
}

// makeDurableDirectory is MkdirAll with each new entry flushed to disk.
func makeDurableDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurableDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncParent(path)
}

func syncParent(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

func flock(file *os.File, how int) error {
	for {
		switch err := unix.Flock(int(file.Fd()), how); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
		}
	}
}
