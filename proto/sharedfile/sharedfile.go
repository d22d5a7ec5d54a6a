// Package sharedfile reads and writes files that other processes hold too, such as
// stdin and stdout. O_NONBLOCK is common to all holders, and any of them may set it at
// any time. An [os.File] that was opened without it would then fail with EAGAIN.
package sharedfile

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

// A File waits as a blocking file does, whatever its mode. It never changes the mode.
type File struct {
	file *os.File
	// writing keeps each Write in one piece, as an os.File does.
	writing sync.Mutex
}

// Of wraps file.
func Of(file *os.File) *File { return &File{file: file} }

// Close closes the wrapped file.
func (f *File) Close() error { return f.file.Close() }

func (f *File) Read(p []byte) (int, error) {
	for {
		n, err := f.file.Read(p)
		if !errors.Is(err, syscall.EAGAIN) {
			return n, err
		}
		if err := f.await(readable); err != nil {
			return 0, err
		}
	}
}

func (f *File) Write(p []byte) (written int, err error) {
	f.writing.Lock()
	defer f.writing.Unlock()
	for {
		n, err := f.file.Write(p[written:])
		if written += n; !errors.Is(err, syscall.EAGAIN) {
			return written, err
		}
		if err := f.await(writable); err != nil {
			return written, err
		}
	}
}
