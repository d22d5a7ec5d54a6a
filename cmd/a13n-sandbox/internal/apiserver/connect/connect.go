// Package connect serves the Connect protocol, version 1, as E2B's SDKs speak it: JSON, with no compression.
package connect

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/internal/quota"
)

const (
	maxCallBytes = 16 << 20
	// growth is about how many times its size a message takes, once it has been decoded and passed on.
	growth      = 8
	headerBytes = 5
	// endFlag marks a stream's last frame, which has its error.
	endFlag = 2
	// defaultKeepalive is for a client that names no interval.
	defaultKeepalive = 90 * time.Second
)

// A Code is the kind of an Error.
type Code string

// The Codes in use.
const (
	InvalidArgument    Code = "invalid_argument"
	FailedPrecondition Code = "failed_precondition"
	Unauthenticated    Code = "unauthenticated"
	PermissionDenied   Code = "permission_denied"
	NotFound           Code = "not_found"
	AlreadyExists      Code = "already_exists"
	ResourceExhausted  Code = "resource_exhausted"
	DeadlineExceeded   Code = "deadline_exceeded"
	Unimplemented      Code = "unimplemented"
	Unavailable        Code = "unavailable"
	Internal           Code = "internal"
)

// Status returns the HTTP status of a unary call that fails so.
func (c Code) Status() int {
	switch c {
	case InvalidArgument, FailedPrecondition:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case PermissionDenied:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case AlreadyExists:
		return http.StatusConflict
	case ResourceExhausted:
		return http.StatusTooManyRequests
	case DeadlineExceeded:
		return http.StatusGatewayTimeout
	case Unimplemented:
		return http.StatusNotImplemented
	case Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// An Error is what a client is told.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Empty is a message with no fields.
type Empty struct{}

// Timeout returns the client's own limit on a call, or zero.
func Timeout(r *http.Request) time.Duration {
	ms, _ := strconv.ParseUint(r.Header.Get("Connect-Timeout-Ms"), 10, 40)
	return time.Duration(ms) * time.Millisecond
}

// ReadAll returns at most limit bytes of a message, and charges memory as they come. It fails with an [*Error] or a [*quota.FullError].
func ReadAll(body io.Reader, limit int64, memory *quota.Claim) ([]byte, error) {
	text, err := io.ReadAll(chargedReader{io.LimitReader(body, limit), memory})
	if err != nil && !quota.IsFull(err) {
		err = Errorf(InvalidArgument, "the request breaks off: %v", err)
	}
	return text, err
}

type chargedReader struct {
	io.Reader
	memory *quota.Claim
}

func (r chargedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	return n, cmp.Or(r.memory.Take(growth*n), err)
}

// ReadUnary reads a request that is one message.
func ReadUnary[Request any](r *http.Request, memory *quota.Claim) (*Request, error) {
	if r.ContentLength > maxCallBytes {
		return nil, errTooLong()
	}
	text, err := ReadAll(r.Body, maxCallBytes+1, memory)
	if err != nil {
		return nil, err
	}
	return decode[Request](text)
}

// ReadFrame reads the next message of a stream, and returns [io.EOF] after the last.
func ReadFrame[Request any](body io.Reader, memory *quota.Claim) (*Request, error) {
	var header [headerBytes]byte
	_, err := io.ReadFull(body, header[:])
	size := int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case err != nil:
		return nil, Errorf(InvalidArgument, "the request breaks off: %v", err)
	case header[0] != 0:
		return nil, Errorf(InvalidArgument, "a frame has the flags %d: only plain JSON is taken", header[0])
	case size > maxCallBytes:
		return nil, errTooLong()
	}
	text, err := ReadAll(body, size, memory)
	if err != nil {
		return nil, err
	} else if int64(len(text)) < size {
		return nil, Errorf(InvalidArgument, "the request breaks off in a frame")
	}
	return decode[Request](text)
}

func errTooLong() error {
	return Errorf(InvalidArgument, "a message is at most %d bytes", maxCallBytes)
}

func decode[Request any](text []byte) (*Request, error) {
	request := new(Request)
	if len(text) > maxCallBytes {
		return nil, errTooLong()
	}
	// Protobuf's JSON takes a field's name in either of its two spellings.
	if err := json.Unmarshal(text, request, json.MatchCaseInsensitiveNames(true)); err != nil {
		return nil, Errorf(InvalidArgument, "the request is not the JSON of this method's message%s", Where(err))
	}
	return request, nil
}

// Where names the place of a fault in JSON. The decoder's own message could quote a secret.
func Where(err error) string {
	if fault, ok := errors.AsType[*json.SemanticError](err); ok && fault.JSONPointer != "" {
		return fmt.Sprintf(", at %.128q", fault.JSONPointer)
	}
	return ""
}

// Reply writes any JSON answer.
func Reply[Body any](w http.ResponseWriter, status int, body Body) {
	text := encode(body)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(status)
	_, _ = w.Write(text) // the client has gone
}

func encode[Body any](body Body) []byte {
	text, err := json.Marshal(body, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		panic(err) // a type of ours that JSON cannot hold
	}
	return text
}

// A Stream is a response of many messages. It is safe for concurrent use.
type Stream[Message any] struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

// NewStream sends nothing yet.
func NewStream[Message any](w http.ResponseWriter) *Stream[Message] {
	w.Header().Set("Content-Type", "application/connect+json")
	return &Stream[Message]{w: w}
}

// Send returns once the message is on its way.
func (s *Stream[Message]) Send(message Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.write(0, encode(message)); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

// SendWithEnd is Send for a message that End follows at once, so that the two reach the client together.
func (s *Stream[Message]) SendWithEnd(message Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(0, encode(message))
}

// End comes last. failure is nil if the call has succeeded.
func (s *Stream[Message]) End(failure *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.write(endFlag, encode(struct { // the client has gone
		Error *Error `json:"error,omitzero"`
	}{failure}))
}

func (s *Stream[Message]) write(flags byte, text []byte) error {
	frame := binary.BigEndian.AppendUint32(append(make([]byte, 0, headerBytes+len(text)), flags), uint32(len(text)))
	_, err := s.w.Write(append(frame, text...))
	return err
}

// KeepAlive sends message as often as r asks, until stop is called. stop returns once no more can be sent.
func (s *Stream[Message]) KeepAlive(r *http.Request, message Message) (stop func()) {
	interval := defaultKeepalive
	if seconds, _ := strconv.ParseUint(r.Header.Get("Keepalive-Ping-Interval"), 10, 16); seconds > 0 {
		interval = time.Duration(seconds) * time.Second
	}
	ctx, cancel := context.WithCancel(r.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-time.After(interval):
				_ = s.Send(message) // the next message fails too
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		sending.Wait()
	}
}
