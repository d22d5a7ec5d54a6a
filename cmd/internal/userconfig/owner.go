package userconfig

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/internal/hostfile"
)

const maxFileBytes = 1 << 20

// IsAbsent reports whether err is that of a file which is not there. A service's HOME may be /dev/null.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// ReadOwn reads a file of settings that nobody but the user and root can have written. Its errors do not name the path.
func ReadOwn(path string) ([]byte, error) {
	// O_NONBLOCK: a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	} else if info.Size() > maxFileBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	if err := hostfile.CheckWriters("it", path, info); err != nil {
		return nil, err
	}
	// Whoever can write the directory can put a link to a project's file there.
	if info, err = os.Stat(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := hostfile.CheckWriters("its directory", filepath.Dir(path), info); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}
