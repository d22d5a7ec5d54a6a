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
