package copying

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Stream is Run for a job whose end on this machine is a tar stream: in for one that is Inward, and else out.
func (j *Job) Stream(ctx context.Context, session *client.Session, in io.Reader, out io.Writer) error {
	switch {
	case len(j.Sources) != 1:
		return errors.New("a tar stream is a copy of one source")
	case j.Inward:
		return remoteSide{session}.unpack(ctx, in, j.Destination)
	default:
		return remoteSide{session}.pack(ctx, j.Sources[0], out)
	}
}

// pack names the entries as a copy of source would be named.
func (r remoteSide) pack(ctx context.Context, source string, out io.Writer) error {
	if err := r.checkSource(ctx, source); err != nil {
		return err
	}
	opened, err := r.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: r.resolve(source)})
	if err != nil {
		return err
	}
	stream := r.ReadStream(ctx, opened.GetStream())
	buffered, buffer := bufio.NewWriterSize(out, bufferBytes), make([]byte, bufferBytes)
	archive, top := tar.NewWriter(buffered), "."
	err = tartree.Read(ctx, stream, func(header *tar.Header, content io.Reader) error {
		if header.Name == "." { // the source is a directory
			top = nameOfCopy(source)
		}
		switch header.Name, header.Format = path.Join(top, header.Name), tar.FormatPAX; header.Typeflag {
		case tar.TypeDir:
			header.Name += "/"
		case tar.TypeLink:
			header.Linkname = path.Join(top, header.Linkname)
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.CopyBuffer(archive, content, buffer)
		return err
	})
	// A stream that has failed gets no end, so that its reader fails too.
	if err = cmp.Or(err, stream.Close()); err != nil {
		return err
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func (r remoteSide) unpack(ctx context.Context, in io.Reader, directory string) error {
	opened, err := r.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: r.resolve(directory)})
	if err != nil {
		return err
	}
	stream := r.WriteStream(ctx, opened.GetStream())
	// Apart, since nothing can end a read of stdin.
	copied := make(chan error, 1)
	go func() {
		archive, _, err := store.Decompress(in)
		if err == nil {
			_, err = io.Copy(stream, archive)
			_ = archive.Close() // only read
		}
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
	}
	// With a closed pipe, the stream knows why.
	if refusal := stream.Close(); err == nil || errors.Is(err, io.ErrClosedPipe) {
		return cmp.Or(refusal, err)
	}
	return fmt.Errorf("copy the tar stream: %w", err)
}
