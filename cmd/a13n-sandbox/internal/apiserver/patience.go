package apiserver

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// withPatience ends a request whose client sends or takes nothing for that long while it is waited for. A request may last any time otherwise.
// The handler calls finish last, since the HTTP server writes the end of a response after it.
func withPatience(w http.ResponseWriter, r *http.Request, patience time.Duration) (_ http.ResponseWriter, _ *http.Request, finish func()) {
	deadlines := http.NewResponseController(w)
	if r.Body != http.NoBody {
		// Also for a body that the handler leaves, of which the HTTP server reads some.
		_ = deadlines.SetReadDeadline(time.Now().Add(patience)) // fails only once the connection has
		r = r.WithContext(r.Context())
		r.Body = &patientBody{r.Body, deadlines, patience}
	}
	writer := &patientWriter{w, deadlines, patience}
	return writer, r, writer.extend
}

type patientBody struct {
	io.ReadCloser
	deadlines *http.ResponseController
	patience  time.Duration
}

func (b *patientBody) Read(p []byte) (int, error) {
	_ = b.deadlines.SetReadDeadline(time.Now().Add(b.patience)) // Read tells
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		// The HTTP server now reads on, to notice a client that leaves. A deadline there would end the request.
		_ = b.deadlines.SetReadDeadline(time.Time{})
	}
	return n, err
}

type patientWriter struct {
	http.ResponseWriter
	deadlines *http.ResponseController
	patience  time.Duration
}

func (w *patientWriter) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}

func (w *patientWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w *patientWriter) extend() { _ = w.deadlines.SetWriteDeadline(time.Now().Add(w.patience)) } // the write tells

// Unwrap is for [http.ResponseController].
func (w *patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
