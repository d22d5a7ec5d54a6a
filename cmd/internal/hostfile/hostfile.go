// Package hostfile keeps the program's own files private, locked and whole, in the way that each system has for it.
package hostfile

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrLocked says that another open file has the lock.
var ErrLocked = errors.New("it is locked")

// Lock waits for a file's lock, which holds across processes until the file is closed. It bars no read or write.
func Lock(file *os.File) error { return lock(file, true) }

// TryLock is Lock, but fails with [ErrLocked] instead of waiting.
func TryLock(file *os.File) error { return lock(file, false) }

// OpenLock opens the file at path, which serves only as a lock. It makes that, and its directory, if need be.
func OpenLock(path string) (*os.File, error) {
	for {
		file, err := OpenFile(path, os.O_RDWR|os.O_CREATE|noFollow, 0o600)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		} else if err := MkdirAll(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
}

// CreateTemp is os.CreateTemp through [OpenFile]. The name is prefix and some digits.
func CreateTemp(directory, prefix string) (*os.File, error) {
	var random [8]byte
	rand.Read(random[:])
	return OpenFile(filepath.Join(directory, fmt.Sprint(prefix, binary.BigEndian.Uint64(random[:]))), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}
