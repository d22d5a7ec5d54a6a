//go:build linux

package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// A large extent starts at a multiple of blockBytes, so that a file system with reflinks can share it.
	blockBytes = 4096
	largeBytes = 16 * blockBytes
)

var errChanged = errors.New("it changed while it was read")

// A pack is the file of a checkpoint that is being made.
type pack struct {
	id   string
	file *os.File
	size int64
	// stored has each content that need not be added again.
	stored map[[sha256.Size]byte]content
	buffer []byte
}

func (p *pack) add(source *os.File, size int64) (content, error) {
	c := content{Size: size, Checkpoint: p.id}
	var err error
	if c.Extents, err = extentsOf(source, size); err != nil {
		return c, err
	}
	hash := sha256.New()
	_ = binary.Write(hash, binary.BigEndian, size) // a hash cannot fail
	for _, e := range c.Extents {
		_ = binary.Write(hash, binary.BigEndian, [2]int64{e.Offset, e.Length})
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(source, e.Offset, e.Length), p.buffer); err != nil {
			return c, err
		}
	}
	hash.Sum(c.Sum[:0])
	if earlier, found := p.stored[c.Sum]; found {
		return earlier, nil
	}
	for i := range c.Extents {
		e := &c.Extents[i]
		if e.Stored = p.size; e.Length >= largeBytes {
			e.Stored = (p.size + blockBytes - 1) / blockBytes * blockBytes
		}
		if err := copyRange(p.file, e.Stored, source, e.Offset, e.Length); err != nil {
			return c, err
		}
		p.size = e.Stored + e.Length
	}
	p.stored[c.Sum] = c
	return c, nil
}

func extentsOf(file *os.File, size int64) (extents []extent, _ error) {
	for offset := int64(0); offset < size; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err == nil {
			offset, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
		extents = append(extents, extent{Offset: start, Length: offset - start})
	}
	return extents, nil
}

// copyRange is a reflink where the file system has them.
func copyRange(to *os.File, toOffset int64, from *os.File, fromOffset, length int64) error {
	for length > 0 {
		n, err := unix.CopyFileRange(int(from.Fd()), &fromOffset, int(to.Fd()), &toOffset, int(min(length, 1<<30)), 0)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("copy_file_range", err)
		} else if n == 0 {
			return errChanged
		}
		length -= int64(n)
	}
	return nil
}
