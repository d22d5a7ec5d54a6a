package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
)

// readFlags has O_NONBLOCK because a FIFO with no writer would park the thread.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

var errNotRegular = errors.New("not a regular file")

// An opener is os.OpenFile, or that of an os.Root.
type opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// readStart returns up to limit bytes of a regular file.
func readStart(open opener, name string, limit int64) ([]byte, error) {
	file, err := open(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	content := make([]byte, min(info.Size(), limit))
	n, err := io.ReadFull(file, content)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil
	}
	return content[:n], err
}

// realPath returns path without links, or "" if it leads nowhere.
func realPath(path string) string {
	resolved, err := hostpath.Real(path)
	if err != nil {
		return ""
	}
	return resolved
}

func absoluteFrom(directory, path string) string {
	if filepath.IsAbs(path) {
		return filepath.ToSlash(path)
	}
	return hostpath.Join(directory, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
