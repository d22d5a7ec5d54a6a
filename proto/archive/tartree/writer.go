package tartree

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

var (
	errResized  = errors.New("it changed size while it was read")
	errReplaced = errors.New("it was replaced while it was read")
)

// A Writer packs entries into a stream.
type Writer struct {
	ctx    context.Context
	out    *bufio.Writer
	tar    *tar.Writer
	buffer []byte
	// linked has the first name of each file that has several.
	linked map[inode]string
}

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode {
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // narrower on macOS
}

// NewWriter returns a Writer that gives up once ctx ends.
func NewWriter(ctx context.Context, w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, bufferBytes)
	return &Writer{ctx: ctx, out: out, tar: tar.NewWriter(out), buffer: make([]byte, bufferBytes), linked: map[inode]string{}}
}

// Add packs e, with these PAX records, but not what is in a directory. It leaves
// out all but files, directories and links.
func (w *Writer) Add(e *Entry, records map[string]string) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	return packError(e.Name, w.add(e, &tar.Header{Name: e.Name, PAXRecords: records, Format: tar.FormatPAX}))
}

// AddMarker packs an empty file that is not on disk.
func (w *Writer) AddMarker(name string) error {
	return packError(name, w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Format: tar.FormatPAX}))
}

// Close marks the stream as whole. It is not to be called after an error.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *Writer) add(e *Entry, header *tar.Header) error {
	describe(header, &e.Stat)
	switch e.Type() {
	case unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, e.Name+"/"
		return w.tar.WriteHeader(header)
	case unix.S_IFREG, unix.S_IFLNK:
	default:
		return nil
	}
	if e.Stat.Nlink > 1 {
		if first, ok := w.linked[inodeOf(&e.Stat)]; ok {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return w.tar.WriteHeader(header)
		}
		w.linked[inodeOf(&e.Stat)] = e.Name
	}
	if e.Type() == unix.S_IFREG {
		return w.addFile(e, header)
	}
	n, err := unix.Readlinkat(e.Dir, e.Base, w.buffer)
	if err != nil {
		return err
	}
	header.Typeflag, header.Linkname = tar.TypeSymlink, string(w.buffer[:n])
	return w.tar.WriteHeader(header)
}

func describe(header *tar.Header, stat *unix.Stat_t) {
	header.Mode, header.ModTime = int64(stat.Mode&keptMode), time.Unix(stat.Mtim.Unix())
}

// addFile makes its own system calls: an os.File would add three to the five that a small file takes.
func (w *Writer) addFile(e *Entry, header *tar.Header) error {
	// O_NONBLOCK: a FIFO that has taken the file's place would park this thread.
	fd, err := openAt(e.Dir, e.Base, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var opened unix.Stat_t
	if err := unix.Fstat(fd, &opened); err != nil {
		return err
	} else if inodeOf(&opened) != inodeOf(&e.Stat) {
		return errReplaced
	}
	header.Typeflag, header.Size = tar.TypeReg, e.Stat.Size
	if err := w.tar.WriteHeader(header); err != nil {
		return err
	}
	for left := header.Size; w.ctx.Err() == nil; {
		n, err := unix.Read(fd, w.buffer)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case int64(n) > left, n == 0 && left > 0:
			return errResized
		}
		// A read that reaches the size, and had room for more, has met the end.
		if _, err := w.tar.Write(w.buffer[:n]); err != nil || int64(n) == left && n < len(w.buffer) {
			return err
		}
		left -= int64(n)
	}
	return w.ctx.Err()
}
