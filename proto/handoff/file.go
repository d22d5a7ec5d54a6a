package handoff

import (
	"os"
	"syscall"
)

// smallBytes are copied in a few microseconds, for which the runtime can do without the thread.
const smallBytes = 16 << 10

// A File is an [os.File] whose small reads and writes wake no other thread.
type File struct {
	*os.File
	raw syscall.RawConn // nil if a call on the file could block
}

// NewFile wraps file. If that is a non-blocking pipe, socket or terminal, it must
// stay non-blocking: a call that blocked would hold up the garbage collector.
func NewFile(file *os.File) *File { return &File{File: file, raw: neverBlocking(file)} }

// Read leaves the end of the file, and every error, for the os.File to find and word.
func (f *File) Read(p []byte) (int, error) {
	if f.takes(p) {
		if n := read(f.raw, p); n > 0 {
			return n, nil
		}
	}
	return f.File.Read(p)
}

// Write leaves whatever does not go at once to the os.File.
func (f *File) Write(p []byte) (int, error) {
	if !f.takes(p) {
		return f.File.Write(p)
	}
	n := write(f.raw, p)
	if n == len(p) {
		return n, nil
	}
	rest, err := f.File.Write(p[n:])
	return n + rest, err
}

func (f *File) takes(p []byte) bool { return f.raw != nil && len(p) > 0 && len(p) <= smallBytes }
