package review

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
)

const (
	bufferBytes = 256 << 10
	packSuffix  = ".pack"
)

// A stored entry has its content in a pack: a file of contents, one after another, that is never changed.
type stored struct {
	Entry entry
	// Modified is the time, in Unix nanoseconds, of the user's file that had this content, or zero.
	Modified int64
	// Pack is a name in the directory of whatever holds this. It is empty if only the sandbox has the content.
	Pack   string
	Offset int64
}

// A packWriter makes a pack. Either finish or discard ends it.
type packWriter struct {
	file *os.File
	out  *bufio.Writer
	name string
	size int64
	// offsets has what keep has written.
	offsets map[contentKey]int64
	buffer  []byte
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func newPack(directory, id string) (*packWriter, error) {
	if err := hostfile.MkdirAll(directory); err != nil {
		return nil, err
	}
	name := id + packSuffix
	file, err := os.OpenFile(filepath.Join(directory, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &packWriter{file: file, out: bufio.NewWriterSize(file, bufferBytes), name: name, offsets: map[contentKey]int64{}, buffer: make([]byte, bufferBytes)}, nil
}

func (p *packWriter) Write(content []byte) (int, error) {
	n, err := p.out.Write(content)
	p.size += int64(n)
	return n, err
}

// add stores all of content as a regular file.
func (p *packWriter) add(content io.Reader) (stored, error) {
	offset, hash := p.size, sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, p), content, p.buffer)
	return stored{Entry: entry{Kind: regular, Size: size, Sum: digest(hash.Sum(nil))}, Pack: p.name, Offset: offset}, err
}

// keep stores an entry of any kind.
func (p *packWriter) keep(ctx context.Context, from *library, e entry) (stored, error) {
	if e.Kind != regular {
		return stored{Entry: e}, nil
	}
	key := contentKey{e.Sum, e.Size}
	if _, has := p.offsets[key]; !has {
		p.offsets[key] = p.size
		if err := from.copyTo(ctx, p, e); err != nil {
			return stored{}, err
		}
	}
	return stored{Entry: e, Pack: p.name, Offset: p.offsets[key]}, nil
}

// finish returns once the disk has the pack, if it is to be durable.
func (p *packWriter) finish(durable bool) error {
	err := p.out.Flush()
	if err == nil && durable {
		err = p.file.Sync()
	}
	return errors.Join(err, p.file.Close())
}

func (p *packWriter) discard() { _, _ = p.file.Close(), os.Remove(p.file.Name()) }

// storeAll makes a durable pack in directory.
func storeAll(ctx context.Context, directory, id string, from *library, entries []entry) ([]stored, error) {
	if err := from.fetch(ctx, entries...); err != nil {
		return nil, err
	}
	pack, err := newPack(directory, id)
	if err != nil {
		return nil, err
	}
	all := make([]stored, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		all[i], err = pack.keep(ctx, from, entries[i])
	}
	if err == nil {
		err = pack.finish(true)
	}
	if err != nil {
		pack.discard()
	}
	return all, err
}

// storeTree is storeAll for the outcome of changes, by path.
func storeTree(ctx context.Context, directory, id string, from *library, changes []change) (map[string]stored, error) {
	entries := make([]entry, len(changes))
	for i, c := range changes {
		entries[i] = c.after
	}
	all, err := storeAll(ctx, directory, id, from, entries)
	if err != nil {
		return nil, err
	}
	tree := map[string]stored{}
	for _, c := range changes {
		if c.from != "" {
			tree[c.from] = stored{}
		}
	}
	for i, c := range changes {
		tree[c.path] = all[i]
	}
	return tree, nil
}
