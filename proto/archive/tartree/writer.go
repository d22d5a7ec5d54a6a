package tartree

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io"
	"syscall"

	"a13n-sandbox/proto/nofollow"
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
	linked map[nofollow.ID]string
}

// NewWriter returns a Writer that gives up once ctx ends.
func NewWriter(ctx context.Context, w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, bufferBytes)
	return &Writer{ctx: ctx, out: out, tar: tar.NewWriter(out), buffer: make([]byte, bufferBytes), linked: map[nofollow.ID]string{}}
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
	e.InferMode()
	describe(header, e)
	switch e.Type() {
	case syscall.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, e.Name+"/"
		return w.tar.WriteHeader(header)
	case syscall.S_IFREG, syscall.S_IFLNK:
	default:
		return nil
	}
	if e.Links > 1 {
		if first, ok := w.linked[e.ID]; ok {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return w.tar.WriteHeader(header)
		}
		w.linked[e.ID] = e.Name
	}
	if e.IsRegular() {
		return w.addFile(e, header)
	}
	if header.Typeflag, header.Linkname = tar.TypeSymlink, e.Target; e.Target == "" {
		var err error
		if header.Linkname, err = e.Dir.Readlink(e.Base); err != nil {
			return err
		}
	}
	return w.tar.WriteHeader(header)
}

func describe(header *tar.Header, e *Entry) {
	header.Mode, header.ModTime = int64(e.Mode&keptMode), e.Modified
}

func (w *Writer) addFile(e *Entry, header *tar.Header) error {
	file, opened, err := e.Dir.OpenReader(e.Base)
	if err != nil {
		return err
	}
	defer file.Close()
	if opened.ID != e.ID {
		return errReplaced
	}
	header.Typeflag, header.Size = tar.TypeReg, e.Size
	if err := w.tar.WriteHeader(header); err != nil {
		return err
	}
	for left := header.Size; w.ctx.Err() == nil; {
		n, err := file.Read(w.buffer)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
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
