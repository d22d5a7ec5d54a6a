package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MessageKind tells the two things apart that a framed carrier carries.
type MessageKind uint8

const (
	// ControlMessage is one JSON-RPC envelope.
	ControlMessage MessageKind = iota
	// DataMessage is one Frame.
	DataMessage
)

// A MessageConn is a framed carrier: stdio or a WebSocket. One reader and one
// writer may use it at the same time.
type MessageConn interface {
	// ReadMessage returns the next message, which the caller releases. The
	// error is io.EOF if the peer left between two messages.
	ReadMessage() (MessageKind, *Buffer, error)
	// WriteMessage sends head and payload, which may be nil, as one message.
	WriteMessage(kind MessageKind, head, payload []byte) error
}

// MessageLimits are the largest messages that a reader accepts.
type MessageLimits struct{ ControlBytes, DataBytes uint64 }

const (
	controlContentType = "application/json; charset=utf-8"
	dataContentType    = "application/vnd.a13n.eip-data"

	maxHeaderBytes     = 8 << 10
	maxHeaderLineBytes = 4 << 10
	maxHeaders         = 32

	// Past this size, a second write is cheaper than a copy.
	maxJoinedBytes = 16 << 10
)

// A Stream frames messages on a pair of byte streams, as EIP's stdio carrier
// does: a block of headers, an empty line, and the body.
type Stream struct {
	limits MessageLimits
	in     *bufio.Reader
	out    io.Writer
	joined []byte
}

// NewStream returns a Stream that reads from r and writes to w.
func NewStream(r io.Reader, w io.Writer, limits MessageLimits) *Stream {
	return &Stream{limits: limits, in: bufio.NewReaderSize(r, maxHeaderLineBytes), out: w}
}

func appendHeaders(text []byte, kind MessageKind, length int) []byte {
	contentType := controlContentType
	if kind == DataMessage {
		contentType = dataContentType
	}
	text = strconv.AppendInt(append(text, "Content-Length: "...), int64(length), 10)
	return append(append(append(text, "\r\nContent-Type: "...), contentType...), "\r\n\r\n"...)
}

// WriteMessage implements MessageConn.
func (s *Stream) WriteMessage(kind MessageKind, head, payload []byte) error {
	text := appendHeaders(s.joined[:0], kind, len(head)+len(payload))
	parts := [][]byte{head, payload}
	for len(parts) > 0 && len(text)+len(parts[0]) <= maxJoinedBytes {
		text, parts = append(text, parts[0]...), parts[1:]
	}
	s.joined = text
	_, err := s.out.Write(text)
	for _, part := range parts {
		if err == nil && len(part) > 0 {
			_, err = s.out.Write(part)
		}
	}
	return err
}

// ReadMessage implements MessageConn. After an error the stream is out of step for good.
func (s *Stream) ReadMessage() (MessageKind, *Buffer, error) {
	if _, err := s.in.Peek(1); err != nil {
		return 0, nil, err
	}
	h, err := s.readHeaders()
	if err != nil {
		return 0, nil, err
	}
	limit := s.limits.ControlBytes
	if h.kind == DataMessage {
		limit = s.limits.DataBytes
	}
	if h.length > limit {
		return 0, nil, fmt.Errorf("a message of %d bytes exceeds the limit of %d", h.length, limit)
	}
	body := NewBuffer(int(h.length))
	if _, err = io.ReadFull(s.in, body.Bytes); err == nil && h.kind == ControlMessage && !utf8.Valid(body.Bytes) {
		err = errors.New("a control message is not UTF-8")
	}
	if err != nil {
		body.Release()
		return 0, nil, midMessage(err)
	}
	return h.kind, body, nil
}

func midMessage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the stream ended in the middle of a message: %w", io.ErrUnexpectedEOF)
	}
	return err
}

type headers struct {
	names  []string
	kind   MessageKind
	length uint64
}

func (s *Stream) readHeaders() (headers, error) {
	h := headers{names: make([]string, 0, 2)}
	for total := 0; ; {
		line, err := s.in.ReadSlice('\n')
		if total += len(line); errors.Is(err, bufio.ErrBufferFull) || total > maxHeaderBytes {
			return h, fmt.Errorf("bad header: a line may have %d bytes and a block %d", maxHeaderLineBytes, maxHeaderBytes)
		}
		if err != nil {
			return h, midMessage(err)
		}
		if string(line) == "\r\n" {
			break
		}
		if err := h.add(line); err != nil {
			return h, fmt.Errorf("bad header: %w", err)
		}
	}
	if !slices.Contains(h.names, "content-length") {
		return h, errors.New("bad header: Content-Length is missing")
	}
	return h, nil
}

// add takes one line. Its errors quote no value, which could be a credential.
func (h *headers) add(line []byte) error {
	name, value, wellFormed := splitHeader(line)
	switch {
	case !wellFormed:
		return errors.New(`a message starts with lines like "Content-Length: 2", in ASCII and ended by CRLF`)
	case slices.Contains(h.names, name):
		return fmt.Errorf("%s is repeated", excerpt(name))
	case len(h.names) == maxHeaders:
		return fmt.Errorf("a message may have %d", maxHeaders)
	}
	h.names = append(h.names, name)
	return h.set(name, value)
}

// splitHeader returns a line's parts in lower case.
func splitHeader(line []byte) (name, value string, wellFormed bool) {
	switch string(line) { // half of all lines
	case "Content-Type: " + controlContentType + "\r\n":
		return "content-type", controlContentType, true
	case "Content-Type: " + dataContentType + "\r\n":
		return "content-type", dataContentType, true
	}
	line, endsWell := bytes.CutSuffix(line, []byte("\r\n"))
	name, value, _ = strings.Cut(strings.ToLower(string(line)), ":")
	value = strings.Trim(value, " \t")
	return name, value, endsWell && name != "" && value != "" && isASCII(line) &&
		!strings.ContainsFunc(name, notInHeaderName) && !strings.ContainsFunc(value, isControl)
}

func (h *headers) set(name, value string) (err error) {
	switch {
	case name == "content-length":
		if h.length, err = strconv.ParseUint(value, 10, 64); err != nil || value[0] == '0' && len(value) > 1 {
			return errors.New("Content-Length must be a 64-bit decimal number with no sign or leading zero")
		}
	case name == "content-type" && value == dataContentType:
		h.kind = DataMessage
	case name == "content-type" && value != controlContentType && value != "application/json":
		return fmt.Errorf("Content-Type must be application/json or %s", dataContentType)
	case name == "authorization", name == "content-encoding", name == "transfer-encoding", strings.HasPrefix(name, "eip-"):
		return fmt.Errorf("%s is not allowed on stdio", excerpt(name))
	}
	return nil
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

func notInHeaderName(r rune) bool { return r != '-' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }
