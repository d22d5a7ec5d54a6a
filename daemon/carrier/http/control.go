package http

import (
	"errors"
	"io"
	nethttp "net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"a13n-sandbox/proto/wire"
)

const (
	jsonType = "application/json"

	// A body is small up to smallBodyBytes, and is then never refused for want of
	// memory. Together the rest may hold largeBodies times max_request_bytes.
	smallBodyBytes = 64 << 10
	largeBodies    = 16
)

// control runs one call. It ignores the request's context: a Host that
// disconnects can come back for the answer.
func (h *handler) control(w nethttp.ResponseWriter, r *nethttp.Request) int {
	switch {
	case !strings.EqualFold(only(r, "Content-Type"), jsonType) || has(r, handleHeader) || has(r, directionHeader):
		return nethttp.StatusUnsupportedMediaType
	case has(r, sessionHeader):
		return nethttp.StatusBadRequest
	case r.ContentLength > h.requestBytes:
		return nethttp.StatusRequestEntityTooLarge
	}
	buffer := wire.NewBuffer(int(min(max(r.ContentLength, 0)+1, smallBodyBytes)))
	text, status := h.readBody(buffer.Bytes[:0], h.pace.reader(w, r))
	if status != served {
		buffer.Release()
		return status
	}
	call := h.connection.AdmitJSON(text, strings.EqualFold(only(r, extensionsHeader), "true"))
	buffer.Release()

	h.unanswered.Add(1)
	defer h.unanswered.Add(-1)
	response := call.RunJSON()
	defer response.Release()
	call.Release()
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(response.Bytes)))
	_ = nethttp.NewResponseController(w).SetWriteDeadline(h.pace.deadline(time.Now(), int64(len(response.Bytes))))
	_, _ = w.Write(response.Bytes) // a failure cannot be reported to the Host
	_ = nethttp.NewResponseController(w).Flush()
	return served
}

// readBody appends body to text. It takes memory as bytes arrive, not as they are announced.
func (h *handler) readBody(text []byte, body io.Reader) ([]byte, int) {
	var charged int64
	defer func() { h.buffered.Add(-charged) }()
	for {
		text = slices.Grow(text, 1)
		n, err := body.Read(text[len(text):cap(text)])
		text = text[:len(text)+n]
		if int64(len(text)) > h.requestBytes {
			return nil, nethttp.StatusRequestEntityTooLarge
		}
		if len(text) > smallBodyBytes {
			charged += int64(n)
			if h.buffered.Add(int64(n)) > largeBodies*h.requestBytes {
				return nil, nethttp.StatusTooManyRequests
			}
		}
		if errors.Is(err, io.EOF) && utf8.Valid(text) {
			return text, served
		} else if err != nil {
			return nil, nethttp.StatusBadRequest
		}
	}
}

// A pace is the minimum speed at which a peer must move a body, after a grace period.
// An idle timeout alone would let a very slow peer hold a slot for ever.
type pace struct {
	grace          time.Duration
	bytesPerSecond int64
}

func (p pace) deadline(start time.Time, bytes int64) time.Time {
	return start.Add(p.grace + time.Duration(bytes/p.bytesPerSecond)*time.Second)
}

func (p pace) reader(w nethttp.ResponseWriter, r *nethttp.Request) io.Reader {
	return &pacedReader{pace: p, body: r.Body, controller: nethttp.NewResponseController(w), start: time.Now()}
}

type pacedReader struct {
	pace
	body       io.Reader
	controller *nethttp.ResponseController
	start      time.Time
	received   int64
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if err := r.controller.SetReadDeadline(r.deadline(r.start, r.received)); err != nil {
		return 0, err
	}
	n, err := r.body.Read(p)
	r.received += int64(n)
	return n, err
}
