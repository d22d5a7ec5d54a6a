//go:build !linux

package store

import (
	"errors"
	"io"
	"os"
)

var errNotLinux = errors.New("unpacking an image needs Linux")

// Unpack refuses.
func Unpack(io.Reader) error { return errNotLinux }

func syncFileSystem(*os.File) error { return errNotLinux }

const aloneOrFail, shared, onlyDirectory = 0, 0, 0

// flock refuses: a store that cannot unpack has no tree to lock.
func flock(*os.File, int) error { return errNotLinux }
