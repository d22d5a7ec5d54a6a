package copying

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostnames"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/proto/archive/tartree"
)

const (
	// entryBytes is what an entry counts towards a cap besides its content, so that empty files are bounded too.
	entryBytes  = 512
	bufferBytes = 128 << 10
)

var errUnexpected = errors.New("the daemon sent something other than was asked for")

// An entry is a file, link or directory that a sandbox has sent.
type entry struct {
	// name is relative to the Place's directory, and path is absolute.
	name, path string
	kind       byte // tar.TypeReg, TypeSymlink or TypeDir
	mode       int64
	modified   time.Time
	// target is a link's.
	target string
	// twin is the earlier entry of which this is a hard link, or nil.
	twin *entry

	sum digest
	// A file's content is in the spool, unless it has been replaced by rewritten.
	offset, size int64
	rewritten    []byte

	// isHere says that this machine has the same, wanted that the entry is to be written, and written that it was.
	isHere, wanted, written bool
	// isFresh says of a directory that this machine has nothing in it.
	isFresh bool
}

// A spool keeps what a sandbox sends until all of it has been judged.
type spool struct {
	file    *os.File // has no name
	size    int64
	entries []*entry
}

// newSpool is on the destination's file system, which must have room for the copy anyway. TMPDIR may be memory.
func newSpool(directory string) (*spool, error) {
	file, err := hostfile.CreateTemp(directory, ".a13n-copy-")
	if errors.Is(err, os.ErrPermission) { // the copy may be for what lies below
		file, err = hostfile.CreateTemp(os.TempDir(), ".a13n-copy-")
	}
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spool{file: file}, nil
}

// fill reads a stream of archive.read, whose top is to be at the place to. maxBytes is zero for no cap.
func (s *spool) fill(ctx context.Context, stream io.Reader, to Place, maxBytes uint64) error {
	var (
		byName = map[string]*entry{}
		buffer = make([]byte, bufferBytes)
		total  uint64
	)
	err := tartree.Read(ctx, stream, func(header *tar.Header, content io.Reader) error {
		if total += uint64(header.Size) + uint64(len(header.Name)+len(header.Linkname)) + entryBytes; maxBytes > 0 && total > maxBytes {
			return &TooLargeError{maxBytes}
		}
		e := &entry{name: path.Join(to.Name, header.Name), kind: header.Typeflag, mode: header.Mode, modified: header.ModTime}
		if isTop := len(s.entries) == 0; isTop && e.kind != tar.TypeDir {
			e.name = to.Name
		} else if isTop != (header.Name == ".") || !isTop && s.entries[0].kind != tar.TypeDir {
			return errUnexpected
		}
		if err := hostnames.CheckPath(e.name); err != nil {
			return err
		}
		e.path = hostpath.Join(to.Directory, e.name)
		switch e.kind {
		case tar.TypeLink:
			// Never to a file that is here already, which could be one that the sandbox may not have.
			first := byName[header.Linkname]
			if first == nil || first.kind == tar.TypeDir {
				return errUnexpected
			}
			e.twin, e.kind, e.target, e.sum, e.offset, e.size = cmp.Or(first.twin, first), first.kind, first.target, first.sum, first.offset, first.size
			total += uint64(first.size) // it is written out if its twin is not
		case tar.TypeSymlink:
			e.target, e.sum = header.Linkname, linkDigest(header.Linkname)
		case tar.TypeReg:
			hash := sha256.New()
			size, err := io.CopyBuffer(io.MultiWriter(s.file, hash), content, buffer)
			if err != nil {
				return err
			}
			e.sum, e.offset, e.size = digest(hash.Sum(nil)), s.size, size
			s.size += size
		}
		if byName[header.Name] != nil {
			return errUnexpected
		}
		byName[header.Name], s.entries = e, append(s.entries, e)
		return nil
	})
	if tooLarge, ok := errors.AsType[*TooLargeError](err); ok {
		return tooLarge
	} else if refusal, ok := errors.AsType[*hostnames.Refusal](err); ok {
		return refuseName(refusal)
	} else if err == nil && len(s.entries) == 0 {
		return errors.New("the daemon sent an empty archive")
	}
	return err
}

func (s *spool) content(e *entry) io.Reader { return io.NewSectionReader(s.file, e.offset, e.size) }

// A TooLargeError refuses a copy that is past its cap.
type TooLargeError struct{ MaxBytes uint64 }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the copy has more than %s, so nothing was written", quantity.FormatSize(e.MaxBytes))
}
