package files

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"unicode/utf8"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// pieceBytes is the length from which a line is handed out in pieces.
const pieceBytes = 32 << 10

// textScanner reads a file in bounded memory, however long its lines are.
type textScanner struct {
	path   string
	pieces *bufio.Scanner
	lines  uint64 // that have ended so far
	err    error
}

func newTextScanner(ctx context.Context, path string, r io.Reader) *textScanner {
	pieces := bufio.NewScanner(contextReader{ctx, r})
	pieces.Buffer(make([]byte, pieceBytes), pieceBytes)
	pieces.Split(splitPiece)
	return &textScanner{path: path, pieces: pieces}
}

// next returns whole characters of one line, with its LF if they end it. It
// returns nil at the end of the file, or with err set.
func (t *textScanner) next() []byte {
	more := t.pieces.Scan()
	if t.err = t.pieces.Err(); t.err != nil || !more {
		return nil
	}
	piece := t.pieces.Bytes()
	if !isText(piece) {
		t.err = wire.Errorf(eipv1.ErrorType_UNSUPPORTED,
			"%q is not text: line %d has a NUL or is not UTF-8; use a binary transfer, or convert the file", t.path, t.lines+1)
		return nil
	}
	if endsLine(piece) {
		t.lines++
	}
	return piece
}

// hasMore reports whether any byte is left, text or not. It ends the scan.
func (t *textScanner) hasMore() bool {
	more := t.pieces.Scan()
	t.err = t.pieces.Err()
	return more
}

// requireText reads r to its end, and fails unless all of it is text.
func requireText(ctx context.Context, path string, r io.Reader) error {
	scanner := newTextScanner(ctx, path, r)
	for scanner.next() != nil {
		continue
	}
	return scanner.err
}

func splitPiece(data []byte, atEOF bool) (int, []byte, error) {
	n := bytes.IndexByte(data, '\n') + 1
	switch {
	case n > 0:
	case atEOF && len(data) > 0:
		n = len(data)
	case len(data) >= pieceBytes:
		// The last character may be incomplete, so it goes to the next piece.
		n = len(data) - 1
		for n > len(data)-utf8.UTFMax && !utf8.RuneStart(data[n]) {
			n--
		}
	default:
		return 0, nil, nil
	}
	return n, data[:n], nil
}

func isText(data []byte) bool { return bytes.IndexByte(data, 0) < 0 && utf8.Valid(data) }

func endsLine(piece []byte) bool { return piece[len(piece)-1] == '\n' }

// contextReader stops reading once its context has ended.
type contextReader struct {
	ctx    context.Context
	reader io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(p)
}
