package search

import (
	"bytes"
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/worker/internal/search/walk"
)

const (
	// maxFileBytes is the largest file that is searched, whatever a request allows.
	maxFileBytes = 64 << 20
	// smallFileBytes is the size of a reader's own buffer. Larger files share the largeBuffers.
	smallFileBytes = 512 << 10
	// sniffBytes is how much of a file's start is checked for a NUL, which marks most binary files.
	sniffBytes = 512
)

// errIneligible marks a file that is too large, or no longer a regular file.
var errIneligible = errors.New("not a file to search")

// largeBuffers are the few buffers of one search that can hold any file. They
// are mapped outside the heap, so only touched pages cost memory and an idle
// Session keeps none.
type largeBuffers chan []byte

func newLargeBuffers() largeBuffers {
	buffers := make(largeBuffers, 2)
	for range cap(buffers) {
		buffers <- nil // mapped at first use
	}
	return buffers
}

// take waits for a buffer, which the caller sends back, even after an error.
func (b largeBuffers) take() ([]byte, error) {
	if buffer := <-b; buffer != nil {
		return buffer, nil
	}
	return unix.Mmap(-1, 0, maxFileBytes+1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

// close waits for every buffer and frees it.
func (b largeBuffers) close() {
	for range cap(b) {
		if buffer := <-b; buffer != nil {
			_ = unix.Munmap(buffer) // fails only for what was not mapped
		}
	}
}

// A reader reads whole files, one at a time.
type reader struct {
	// limit is the size of the largest file to read.
	limit int
	// flags are added to those of open.
	flags int
	small []byte
	large largeBuffers
}

// read calls use with the content of a file, which use must not keep. It skips a file that has a NUL near its start.
func (r *reader) read(ctx context.Context, path string, use func(content []byte)) error {
	fd, err := walk.Open(path, r.flags)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > int64(r.limit) {
		return errIneligible
	}
	if r.small == nil {
		r.small = make([]byte, smallFileBytes)
	}
	content, err := fill(ctx, fd, r.small[:0], stat.Size)
	if err != nil || bytes.IndexByte(content[:min(len(content), sniffBytes)], 0) >= 0 {
		return err
	}
	if len(content) == len(r.small) {
		buffer, err := r.large.take()
		defer func() { r.large <- buffer }()
		if err != nil {
			return err
		}
		if content, err = fill(ctx, fd, append(buffer[:0], content...), stat.Size); err != nil {
			return err
		}
	}
	if len(content) > r.limit {
		return errIneligible
	}
	use(content)
	return nil
}

// fill appends to content up to its capacity or the end of the file. The size
// saves the read that finds the end, but is only a hint: it is 0 in /proc.
func fill(ctx context.Context, fd int, content []byte, size int64) ([]byte, error) {
	for len(content) < cap(content) && ctx.Err() == nil {
		n, err := unix.Read(fd, content[len(content):cap(content)])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if content = content[:len(content)+n]; n == 0 || int64(len(content)) == size {
			break
		}
	}
	return content, ctx.Err()
}
