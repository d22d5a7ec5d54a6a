package review

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/quantity"
)

const (
	// maxFetchedBytes bounds what one call takes from a sandbox.
	maxFetchedBytes = 16 << 30
	// memoryBytes of what is fetched stay in memory, and the rest goes to a file.
	memoryBytes = 16 << 20
	// sumsPerRead is the most that history.read takes.
	sumsPerRead = 4096
)

// A library knows where each content can be read. Whatever it hands out has been checked against its sum.
type library struct {
	// remote has every content that has no source. It is nil if there is no sandbox to ask.
	remote remote
	// scratch is a directory for the spool.
	scratch string
	// fetched counts the bytes that came from remote, up to limit.
	fetched, limit int64

	sources map[contentKey]source
	packs   map[string]*os.File
	spool   *os.File
}

type contentKey struct {
	sum  digest
	size int64
}

type source struct {
	// name is for an error.
	name string
	open func() (io.ReadCloser, error)
}

func newLibrary(from remote, scratch string) *library {
	return &library{remote: from, scratch: scratch, limit: maxFetchedBytes, sources: map[contentKey]source{}, packs: map[string]*os.File{}}
}

func (l *library) close() {
	for _, pack := range l.packs {
		_ = pack.Close() // only read
	}
	if l.spool != nil {
		_ = l.spool.Close() // it has no name
	}
}

func (l *library) has(e entry) bool {
	_, has := l.sources[contentKey{e.Sum, e.Size}]
	return has || e.Kind != regular
}

// add keeps the source that e has already, if any.
func (l *library) add(e entry, from source) {
	if !l.has(e) {
		l.sources[contentKey{e.Sum, e.Size}] = from
	}
}

// addBytes returns a regular file with this content, and no mode.
func (l *library) addBytes(content []byte) entry {
	e := entry{Kind: regular, Size: int64(len(content)), Sum: sha256.Sum256(content)}
	l.add(e, source{"memory", func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }})
	return e
}

// addStored takes an entry whose pack lies in directory.
func (l *library) addStored(directory string, s stored) entry {
	if l.has(s.Entry) || s.Pack == "" {
		return s.Entry
	}
	path := filepath.Join(directory, s.Pack)
	l.add(s.Entry, source{path, func() (_ io.ReadCloser, err error) {
		pack := l.packs[path]
		if pack == nil {
			if pack, err = os.Open(path); err != nil {
				return nil, err
			}
			l.packs[path] = pack
		}
		return io.NopCloser(io.NewSectionReader(pack, s.Offset, s.Entry.Size)), nil
	}})
	return s.Entry
}

// A TooLargeError refuses changes that are past a limit.
type TooLargeError struct{ Limit int64 }

func (e *TooLargeError) Error() string {
	return "the changed files have more than " + quantity.FormatSize(uint64(e.Limit)) + ": name fewer paths"
}

// fetch gets from the sandbox the contents that have no source yet.
func (l *library) fetch(ctx context.Context, entries ...entry) error {
	var missing []entry
	asked := map[contentKey]bool{}
	for _, e := range entries {
		if key := (contentKey{e.Sum, e.Size}); !l.has(e) && !asked[key] {
			if e.Size > l.limit-l.fetched {
				return &TooLargeError{l.limit}
			}
			asked[key], missing, l.fetched = true, append(missing, e), l.fetched+e.Size
		}
	}
	if missing != nil && l.remote == nil {
		return errors.New("a file's content is missing from the records")
	}
	inMemory := l.fetched <= memoryBytes
	for len(missing) > 0 {
		batch := missing[:min(len(missing), sumsPerRead)]
		if err := l.receive(ctx, batch, inMemory); err != nil {
			return fmt.Errorf("read the sandbox's files: %w", err)
		}
		missing = missing[len(batch):]
	}
	return nil
}

func (l *library) receive(ctx context.Context, entries []entry, inMemory bool) error {
	sums := make([][]byte, len(entries))
	for i := range entries {
		sums[i] = entries[i].Sum[:]
	}
	stream, err := l.remote.read(ctx, sums)
	if err != nil {
		return err
	}
	for _, e := range entries {
		var content io.ReaderAt
		var offset int64
		if inMemory {
			held := make([]byte, e.Size)
			_, err = io.ReadFull(stream, held)
			content = bytes.NewReader(held)
		} else {
			offset, err = l.spill(stream, e.Size)
			content = l.spool
		}
		if err != nil {
			break
		}
		l.add(e, source{"the sandbox", func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(content, offset, e.Size)), nil }})
	}
	return cmp.Or(stream.Close(), err)
}

// spill appends to the spool.
func (l *library) spill(from io.Reader, size int64) (offset int64, err error) {
	if l.spool == nil {
		if l.spool, err = hostfile.CreateTemp(l.scratch, ".spool-"); err != nil {
			return 0, err
		}
		_ = os.Remove(l.spool.Name()) // else it goes with the sandbox
	}
	if offset, err = l.spool.Seek(0, io.SeekEnd); err == nil {
		_, err = io.CopyN(l.spool, from, size)
	}
	return offset, err
}

// copyTo writes a file's content, or a link's target. After an error, what w got is not to be used.
func (l *library) copyTo(ctx context.Context, w io.Writer, e entry) error {
	if e.Kind != regular {
		_, err := io.WriteString(w, e.Target)
		return err
	}
	if err := cmp.Or(context.Cause(ctx), l.fetch(ctx, e)); err != nil {
		return err
	}
	from := l.sources[contentKey{e.Sum, e.Size}]
	content, err := from.open()
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(hash, w), io.LimitReader(content, e.Size)); err != nil {
		return err
	} else if digest(hash.Sum(nil)) != e.Sum {
		return fmt.Errorf("a file that was read from %q is not as it was noted", from.name)
	}
	return nil
}

// read is for an entry of at most maxTextBytes.
func (l *library) read(ctx context.Context, e entry) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, e.Size))
	err := l.copyTo(ctx, content, e)
	return content.Bytes(), err
}
