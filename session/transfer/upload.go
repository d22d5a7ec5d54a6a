package transfer

import (
	"errors"
	"io"

	"a13n-sandbox/proto/wire"
)

// A Piece is some bytes of an upload, and the buffer that they live in, if any.
type Piece struct {
	Bytes  []byte
	Buffer *wire.Buffer
}

func (p Piece) release() {
	if p.Buffer != nil {
		p.Buffer.Release()
	}
}

// Receive stores and releases the pieces that next returns, up to and including the one that comes with io.EOF.
// It returns any other error from next, or a *Reset.
func (t *Transfer) Receive(next func() (Piece, error)) error {
	defer t.digest.wait()
	for {
		piece, err := next()
		atEnd := errors.Is(err, io.EOF)
		if err == nil || atEnd {
			err = t.store(piece.Bytes)
		}
		if err != nil {
			piece.release()
			return err
		}
		if t.digest.addLater(piece); atEnd {
			return nil
		}
	}
}

func (t *Transfer) store(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	if err := t.charge(uint64(len(p))); err != nil {
		return err
	}
	if _, err := t.file.Write(p); err != nil {
		return t.Fail(Resetf(wire.ResetSource, "cannot write: %v", errors.Unwrap(err)))
	}
	t.moved(len(p))
	return nil
}

func (t *Transfer) charge(n uint64) error {
	t.table.mu.Lock()
	defer t.table.mu.Unlock()
	switch {
	case t.state != attached:
		return t.fail(Resetf(wire.ResetProtocol, "bytes came after the end"))
	case t.stream:
		return nil
	case n > t.limit-t.offset:
		return t.fail(Resetf(wire.ResetLimit, "the upload may have %d bytes", t.limit))
	case !t.table.quotas.StagedBytes.Take(n):
		return t.fail(Resetf(wire.ResetLimit, "unfinished uploads have used up max_staged_file_bytes"))
	}
	t.staged += n
	return nil
}
