package tartree

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

var errOutside = errors.New(`the name is absolute or has a ".." in it`)

// Read hands put each file, directory and link in r, and then reads r to its end.
// A header's name, and a hard link's source, are clean and relative; the top is ".".
// A stream that lacks tar's closing blocks is io.ErrUnexpectedEOF.
func Read(ctx context.Context, r io.Reader, put func(header *tar.Header, content io.Reader) error) error {
	in := contextReader{ctx, bufio.NewReaderSize(r, bufferBytes)}
	entries := tar.NewReader(endlessReader{in})
	for {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			// Other tars pad, and their writer must not find the stream closed.
			_, err := io.Copy(io.Discard, in)
			return err
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // cleanName judges those
			return fmt.Errorf("cannot read the archive: %w", err)
		}
		switch header.Typeflag {
		case tar.TypeGNUSparse, tar.TypeCont:
			header.Typeflag = tar.TypeReg
		case tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink:
		default:
			continue
		}
		name := header.Name
		if err = cleanNames(header); err == nil {
			err = put(header, contextReader{ctx, entries}) // a sparse file's holes read nothing from in
		}
		if err != nil {
			return entryError("unpack", name, err)
		}
	}
}

func cleanNames(header *tar.Header) (err error) {
	if header.Name, err = cleanName(header.Name); err != nil || header.Typeflag != tar.TypeLink {
		return err
	}
	source, err := cleanName(header.Linkname)
	if err != nil {
		return fmt.Errorf("link to %s: %w", printable(header.Linkname), err)
	}
	header.Linkname = source
	return nil
}

func cleanName(unsafeName string) (string, error) {
	if path.IsAbs(unsafeName) || strings.Contains(unsafeName, "..") && slices.Contains(strings.Split(unsafeName, "/"), "..") {
		return "", errOutside
	}
	return path.Clean(unsafeName), nil
}

type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

// An endlessReader has no clean end. tar.Reader would take one between two
// entries for the archive's, and never reads past the real one.
type endlessReader struct{ r io.Reader }

func (e endlessReader) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the stream is cut short: %w", io.ErrUnexpectedEOF)
	}
	return n, err
}
