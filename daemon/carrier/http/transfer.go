package http

import (
	"context"
	"errors"
	"io"
	nethttp "net/http"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

const (
	bytesType      = "application/octet-stream"
	maxHandleBytes = 512
	chunkBytes     = 256 << 10
)

// transfer moves or resets the bytes of one handle.
func (h *handler) transfer(w nethttp.ResponseWriter, r *nethttp.Request) int {
	session, handle, direction := only(r, sessionHeader), only(r, handleHeader), only(r, directionHeader)
	isUpload, isReset := direction == "write", r.Method == nethttp.MethodDelete
	switch {
	case !strings.EqualFold(only(r, "Content-Type"), bytesType):
		return nethttp.StatusUnsupportedMediaType
	case session == "":
		return nethttp.StatusConflict
	case handle == "" || len(handle) > maxHandleBytes || !isUpload && direction != "read":
		return nethttp.StatusBadRequest
	case !r.ProtoAtLeast(1, 1): // without chunks, a body that broke off looks whole
		return nethttp.StatusHTTPVersionNotSupported
	case (isReset || !isUpload) && !h.hasEmptyBody(w, r):
		return nethttp.StatusBadRequest
	}

	table, err := h.connection.Transfers(session)
	if err != nil {
		return nethttp.StatusConflict
	}
	t := table.Find(handle)
	if t == nil || t.IsUpload() != isUpload {
		return nethttp.StatusConflict
	}
	if isReset {
		_ = t.Fail(transfer.Resetf(wire.ResetCancelled, "the Host gave it up"))
		w.WriteHeader(nethttp.StatusNoContent)
		return served
	}
	if _, err := table.Attach(handle); err != nil {
		return nethttp.StatusConflict
	}
	// An idle stream makes no write that would fail, so watch for the Host's leaving.
	defer context.AfterFunc(r.Context(), func() { _ = t.Fail(transfer.Resetf(wire.ResetCancelled, brokenBody)) })()
	if isUpload {
		return h.upload(w, r, t)
	}
	download(w, t)
	return served
}

func (h *handler) hasEmptyBody(w nethttp.ResponseWriter, r *nethttp.Request) bool {
	if r.ContentLength >= 0 {
		return r.ContentLength == 0
	}
	_, err := io.ReadFull(h.pace.reader(w, r), make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func download(w nethttp.ResponseWriter, t *transfer.Transfer) {
	w.Header().Set("Content-Type", bytesType)
	controller := nethttp.NewResponseController(w)
	send := func() error {
		return t.Send(chunkBytes, func(chunk wire.Chunk) error {
			_, err := w.Write(chunk.Bytes)
			if err == nil && t.IsStream() {
				err = controller.Flush()
			}
			return err
		})
	}
	if size, ok := t.DirectSize(); ok {
		// net/http uses sendfile only for a body that is not chunked.
		w.Header().Set("Content-Length", strconv.FormatUint(size, 10))
		send = func() error { return t.SendDirect(w) }
	} else if t.IsStream() {
		_ = controller.Flush() // the status says "attached", perhaps long before the first byte
	}
	if move(t, controller.SetWriteDeadline, send) != nil {
		panic(nethttp.ErrAbortHandler) // drops the connection, so that the body cannot look whole
	}
}

func (h *handler) upload(w nethttp.ResponseWriter, r *nethttp.Request, t *transfer.Transfer) int {
	reset := move(t, nethttp.NewResponseController(w).SetReadDeadline, func() error {
		return t.Receive(func() (transfer.Piece, error) {
			buffer := wire.NewBuffer(chunkBytes)
			n, err := r.Body.Read(buffer.Bytes)
			return transfer.Piece{Bytes: buffer.Bytes[:n], Buffer: buffer}, err
		})
	})
	switch {
	case reset == nil:
		w.Header().Set("Content-Type", bytesType)
		w.WriteHeader(nethttp.StatusNoContent)
		return served
	case reset.Cause == brokenBody:
		return nethttp.StatusBadRequest
	case reset.Status == wire.ResetLimit:
		return nethttp.StatusRequestEntityTooLarge
	case reset.Status == wire.ResetExpired:
		return nethttp.StatusRequestTimeout
	case reset.Status == wire.ResetSource:
		// Read the rest of the body, since a published client reads no answer until it has sent everything. A stream's body may never end.
		if !t.IsStream() {
			_, _ = io.Copy(io.Discard, h.pace.reader(w, r))
		}
		return nethttp.StatusInternalServerError
	default:
		return nethttp.StatusConflict
	}
}

const brokenBody = "its HTTP body broke off"

// move runs copyBody, and ends t or returns why it was reset. The transfer's own
// timers deal with a stalled peer: any reset interrupts the socket through setDeadline.
func move(t *transfer.Transfer, setDeadline func(time.Time) error, copyBody func() error) *transfer.Reset {
	copied, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-t.Failed():
			_ = setDeadline(time.Now())
		case <-copied:
		}
	}()
	err := copyBody()
	close(copied)
	<-watched

	if err == nil {
		err = t.End()
	}
	if err != nil {
		return t.Fail(transfer.Resetf(wire.ResetCancelled, brokenBody)) // an earlier reset wins
	}
	return nil
}
