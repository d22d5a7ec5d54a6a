package handoff

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
)

// smallBytes is the most that a raw system call writes. Copying it takes a few microseconds, too short to hold up the runtime.
const smallBytes = 16 << 10

// A File is an [os.File] whose small reads and writes wake no other thread.
type File struct {
	*os.File
	raw syscall.RawConn // nil if a call on the file could block
	// bulk is set while reads are large.
	// Processing that many bytes may take long, so those reads go through the runtime, which wakes its monitor thread.
	bulk atomic.Bool
}

// NewFile wraps file. If that is a non-blocking pipe, socket or terminal, it must stay non-blocking: a call that blocked would hold up
// the garbage collector. So no other process may hold the same open file, by passing or inheriting it, since it could clear O_NONBLOCK.
func NewFile(file *os.File) *File { return &File{File: file, raw: neverBlocking(file)} }

// Read tries a raw read first. At the end of the file or on an error it calls os.File.Read, which returns the usual error.
func (f *File) Read(p []byte) (n int, err error) {
	if f.raw != nil && len(p) > 0 && !f.bulk.Load() {
		n = move(f.raw.Read, TryRead, p)
	}
	if n == 0 {
		n, err = f.File.Read(p)
	}
	f.bulk.Store(n > smallBytes)
	return n, err
}

// Write tries one raw write if p is small, and passes the rest to os.File.Write.
func (f *File) Write(p []byte) (int, error) {
	if f.raw == nil || len(p) == 0 || len(p) > smallBytes {
		return f.File.Write(p)
	}
	n := move(f.raw.Write, TryWrite, p)
	if n == len(p) {
		return n, nil
	}
	rest, err := f.File.Write(p[n:])
	return n + rest, err
}

// move waits until the file is ready, and returns how many bytes one call then moved: none, if it failed.
func move(whenReady func(func(fd uintptr) bool) error, try func(uintptr, []byte) (int, error), p []byte) (n int) {
	_ = whenReady(func(fd uintptr) bool {
		var err error
		n, err = try(fd, p)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return n
}
