package sshserver

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/pkg/sftp"

	"a13n-sandbox/cmd/internal/hostfile"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// readAhead is fetched at once, since a client asks for 32 KiB at a time.
	readAhead = 4 << 20
	umask     = 0o022
)

var errStillOpen = errors.New("the file is still being written")

// Fileread implements sftp.FileReader.
func (f *files) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	opened := &reader{files: f, path: r.Filepath}
	return opened, opened.fetch(0)
}

type reader struct {
	*files
	path string

	fetching sync.Mutex
	// blocks are the latest two, since a client's requests are served out of order.
	blocks [2]block
}

type block struct {
	start int64
	bytes []byte
}

func (r *reader) fetch(start int64) error {
	var fetched bytes.Buffer
	_, err := r.session.Download(r.ctx, &fetched, &eipv1.FileOpenReaderParams{
		Path: r.path, SkipDigest: true, ByteRange: &eipv1.ByteRange{Offset: uint64(start), Length: new(uint64(readAhead))},
	})
	if err == nil {
		r.blocks = [2]block{{start, fetched.Bytes()}, r.blocks[0]}
	}
	return statusOf(err)
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, _ error) {
	r.fetching.Lock()
	defer r.fetching.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		start := at - at%readAhead
		found := r.blocks[1]
		if found.start != start || found.bytes == nil {
			if r.blocks[0].start != start {
				if err := r.fetch(start); err != nil {
					return n, err
				}
			}
			found = r.blocks[0]
		}
		if at-start >= int64(len(found.bytes)) {
			return n, io.EOF
		}
		n += copy(p[n:], found.bytes[at-start:])
	}
	return n, nil
}

// A draft is a file's next contents, in a nameless file of this machine. They replace the file's when it is closed, so a broken transfer loses nothing.
type draft struct {
	*os.File
	files *files
	// name is what the client opened, and path what that leads to.
	name, path string

	mu    sync.Mutex
	later *eipv1.FileSetAttributesParams
	// failure is why it lacks a part. A client closes such a file as it does a whole one.
	failure error
	// isChanged is false for a file that was only opened, which must keep what the sandbox has written since.
	isChanged bool
	appendsAt int64
}

// Filewrite implements sftp.FileWriter.
func (f *files) Filewrite(r *sftp.Request) (io.WriterAt, error) { return f.OpenFile(r) }

// OpenFile implements sftp.OpenFileWriter.
func (f *files) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	flags := r.Pflags()
	target, found, err := f.follow(r.Filepath)
	exists := err == nil
	switch {
	case exists && flags.Excl:
		return nil, syscall.EEXIST
	case exists && !found.Mode().IsRegular():
		return nil, errors.New("only a regular file can be written")
	case exists && f.draftAt(r.Filepath) != nil:
		return nil, errStillOpen
	case errors.Is(err, syscall.ENOENT) && flags.Creat:
		err = f.create(target)
	}
	if err != nil {
		return nil, err
	}
	spool, err := hostfile.CreateTemp(os.TempDir(), "a13n-sftp-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(spool.Name()); err == nil && exists && !flags.Trunc {
		_, err = f.session.Download(f.ctx, spool, &eipv1.FileOpenReaderParams{Path: target, SkipDigest: true})
	}
	if err != nil {
		return nil, errors.Join(statusOf(err), spool.Close())
	}
	opened := &draft{File: spool, files: f, name: r.Filepath, path: target, isChanged: flags.Trunc, later: &eipv1.FileSetAttributesParams{Path: target}}
	if flags.Append {
		opened.appendsAt = int64(opened.size())
	}
	if mode := withAttributes(new(eipv1.FileSetAttributesParams), r).Mode; !exists && mode != nil {
		// The mode comes before the contents, which it may keep private. Until then the owner can write.
		opened.later.Mode = new(*mode &^ umask)
		if _, err := f.session.FileSetAttributes(f.ctx, &eipv1.FileSetAttributesParams{Path: target, Mode: new(*mode&^umask | 0o200)}); err != nil {
			return nil, errors.Join(statusOf(err), spool.Close())
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writing[r.Filepath] = opened
	return opened, nil
}

// create makes an empty file, so that a client hears at once where it cannot write.
func (f *files) create(name string) error {
	_, err := f.session.Upload(f.ctx, strings.NewReader(""), &eipv1.FileOpenWriterParams{Path: name, Mode: eipv1.WriteMode_CREATE})
	return statusOf(err)
}

func (f *files) draftAt(name string) *draft {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writing[name]
}

func (d *draft) size() uint64 {
	size, _ := d.Seek(0, io.SeekEnd) // it is a regular file, and only ever used at offsets
	return uint64(size)
}

// WriteAt refuses an append that names a place within the old contents: writes are served out of order, so its true place is unknown.
func (d *draft) WriteAt(p []byte, offset int64) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if offset < d.appendsAt {
		err = errors.New("an append must give the offset of the file's end")
	} else {
		n, err = d.File.WriteAt(p, offset)
	}
	d.isChanged, d.failure = true, cmp.Or(d.failure, err)
	return n, err
}

func (d *draft) setLater(r *sftp.Request) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	size := withAttributes(d.later, r).SizeBytes
	if d.later.SizeBytes = nil; size != nil {
		d.isChanged = true
		return d.Truncate(int64(*size))
	}
	return nil
}

// TransferError implements sftp.TransferError.
func (d *draft) TransferError(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

func (d *draft) Close() error {
	f := d.files
	f.mu.Lock()
	delete(f.writing, d.name)
	f.mu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil {
		return errors.Join(d.failure, d.File.Close())
	}
	var err error
	if d.isChanged {
		_, err = f.session.Upload(f.ctx, io.NewSectionReader(d.File, 0, int64(d.size())), &eipv1.FileOpenWriterParams{Path: d.path, Mode: eipv1.WriteMode_UPSERT})
	}
	if err == nil {
		_, err = f.session.FileSetAttributes(f.ctx, d.later)
	}
	return cmp.Or(statusOf(err), d.File.Close())
}
