package transfer

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/wire"
)

const (
	// minDirectBytes keeps out the files in /sys, which overstate their size.
	minDirectBytes = 1 << 20
	// directBytes is how much SendDirect moves between two updates of the transfer's idle time.
	directBytes = 4 << 20
)

// Send passes send a download's bytes to their end, in chunks of at most limit.
// Its error is send's, or a *Reset.
func (t *Transfer) Send(limit int, send func(wire.Chunk) error) error {
	chunks := wire.NewChunker(source{t}, limit)
	defer chunks.Close()
	defer t.digest.wait()
	for {
		chunk, err := chunks.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case chunk.Lasting():
			t.digest.addLater(Piece{Bytes: chunk.Bytes})
		default:
			t.digest.add(chunk.Bytes)
		}
		t.moved(len(chunk.Bytes))
		if err := send(chunk); err != nil {
			return err
		}
	}
}

// A source reads a download. It returns either bytes, or io.EOF or a *Reset.
type source struct{ *Transfer }

func (s source) Read(p []byte) (int, error) {
	if err := s.Err(); err != nil {
		return 0, err
	}
	switch n, err := s.read(p); {
	case n > 0:
		return n, nil
	case errors.Is(err, io.EOF): // early, if the file has shrunk
		return 0, io.EOF
	case s.stream:
		return 0, s.Fail(Resetf(wire.ResetSource, "cannot read the stream: %v", errors.Unwrap(err)))
	default:
		return 0, s.Fail(Resetf(wire.ResetSource, "cannot read the file: %v", errors.Unwrap(err)))
	}
}

func (s source) read(p []byte) (int, error) {
	if s.stream {
		return s.file.Read(p)
	}
	offset := s.Offset()
	if offset == s.limit {
		return 0, io.EOF
	}
	return s.file.ReadAt(p[:min(uint64(len(p)), s.limit-offset)], s.start+int64(offset))
}

// DirectSize returns a download's size, and whether it can use SendDirect: it must be a large file that needs no digest.
func (t *Transfer) DirectSize() (size uint64, ok bool) {
	return t.limit, !t.stream && t.digest == nil && t.limit >= minDirectBytes
}

// SendDirect writes exactly DirectSize bytes to w, with sendfile if w leads to a socket. The last byte goes by a plain Write, so that w
// can buffer it until after End: a peer that counts bytes must not finish before the transfer has ended. Its error is w's, or a *Reset.
func (t *Transfer) SendDirect(w io.Writer) error {
	_, err := t.file.Seek(t.start, io.SeekStart)
	for left := t.limit; left > 0 && err == nil; {
		size := min(left-1, directBytes)
		if size == 0 {
			size, w = 1, struct{ io.Writer }{w}
		}
		var n int64
		n, err = io.CopyN(w, t.file, int64(size))
		t.moved(int(n))
		left -= size
	}
	switch {
	case errors.Is(err, io.EOF):
		return t.Fail(Resetf(wire.ResetSource, "the file has shrunk"))
	case errors.Is(err, unix.EIO): // EIO comes from the file, never from a socket
		return t.Fail(Resetf(wire.ResetSource, "cannot read the file: %v", unix.EIO))
	default:
		return err
	}
}
