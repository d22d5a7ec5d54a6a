package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Request is the head of an HTTP/1 request that has not been consumed.
type Request struct {
	*http.Request
	size int64
}

// PeekRequest returns the request at which r stands, or nil if r has ended or
// holds another protocol. The head must fit r's buffer.
func PeekRequest(r *bufio.Reader) (*Request, error) {
	start := 0
	for ; ; start++ { // Servers skip empty lines before a request.
		seen, err := r.Peek(start + 1)
		if errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		} else if err != nil {
			return nil, nil
		}
		if c := seen[start]; httpguts.IsTokenRune(rune(c)) { // A method need not start with a letter.
			break
		} else if c != '\r' && c != '\n' {
			return nil, nil
		}
	}
	line, err := peekLine(r, start)
	if errors.Is(err, io.EOF) || err == nil && !bytes.Contains(bytes.ToUpper(line), []byte("HTTP/1")) {
		return nil, nil
	}
	end := start + len(line)
	for err == nil && !isBlank(line) {
		line, err = peekLine(r, end)
		end += len(line)
	}
	if err != nil {
		return nil, err
	}
	head, _ := r.Peek(end)
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head[start:])))
	if err != nil {
		return nil, err
	}
	return &Request{request, int64(end)}, nil
}

func peekLine(r *bufio.Reader, start int) ([]byte, error) {
	for searched := start; ; {
		if _, err := r.Peek(searched + 1); err != nil {
			return nil, err
		}
		buffered, _ := r.Peek(r.Buffered())
		if i := bytes.IndexByte(buffered[searched:], '\n'); i >= 0 {
			return buffered[start : searched+i+1], nil
		}
		searched = len(buffered)
	}
}

func isBlank(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

// Forward copies the request and its body from r to w, byte for byte.
func (q *Request) Forward(w io.Writer, r *bufio.Reader) error {
	if err := copyN(w, r, q.size); err != nil {
		return err
	}
	if q.ContentLength >= 0 {
		return copyN(w, r, q.ContentLength)
	}
	for {
		line, err := copyLine(w, r)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(string(line), ";")
		size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 62)
		if err != nil {
			return errors.New("malformed chunk size")
		}
		if size == 0 {
			break
		}
		if err := copyN(w, r, int64(size)+int64(len("\r\n"))); err != nil {
			return err
		}
	}
	for { // trailers
		if line, err := copyLine(w, r); err != nil || isBlank(line) {
			return err
		}
	}
}

func copyLine(w io.Writer, r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err == nil {
		_, err = w.Write(line)
	}
	return line, err
}

// copyN is io.CopyN through r's own buffer.
func copyN(w io.Writer, r *bufio.Reader, n int64) error {
	for n > 0 {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		piece, _ := r.Peek(int(min(n, int64(r.Buffered()))))
		if _, err := w.Write(piece); err != nil {
			return err
		}
		discarded, _ := r.Discard(len(piece))
		n -= int64(discarded)
	}
	return nil
}
