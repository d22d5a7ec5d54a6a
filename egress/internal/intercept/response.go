package intercept

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"a13n-sandbox/egress/internal/secrets"
)

// maxBuffered is the largest body that is scrubbed whole, to learn its new length.
const maxBuffered = 64 << 10

// askForReadable narrows the accepted encodings to those that can be scrubbed.
func askForReadable(header http.Header) {
	encoding := "identity"
	// Part of a compressed body cannot be read.
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") && header.Get("Range") == "" {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
	for _, name := range []string{"Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		if header.Get(name) != "" {
			header.Set(name, "identity")
		}
	}
}

var errBrokenOff = errors.New("a response broke off after its header was passed on")

// respond passes response on, scrubbed. Any error but errBrokenOff comes before anything
// has been written to w.
func respond(w http.ResponseWriter, response *http.Response, scrubber *secrets.Scrubber) error {
	removeHopByHop(response.Header)
	announced := response.Trailer
	body, bodyScrubber, err := prepareBody(response, scrubber)
	if err != nil {
		return err
	}
	header := w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	maps.Copy(header, scrubber.Header(response.Header))
	if len(announced) > 0 {
		header.Del("Content-Length") // HTTP/1 has trailers only after chunks.
	}
	w.WriteHeader(response.StatusCode)

	out := flushingWriter{w}
	if response.ContentLength < 0 || len(announced) > 0 {
		_, _ = out.Write(nil) // send the header now, since a stream's first event may come much later
	}
	copyBody := bodyScrubber.Copy
	if !bodyScrubber.IsIdle() && hasEnvelopes(response.Header) {
		copyBody = func(w io.Writer, r io.Reader) error { return scrubEnvelopes(w, r, bodyScrubber) }
	}
	if err := copyBody(out, body); err != nil {
		return errBrokenOff
	}
	for name, values := range scrubber.Header(response.Trailer) {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

// prepareBody returns the bytes to send and the scrubber that is still to go
// over them, and makes response's header true of the outcome.
func prepareBody(response *http.Response, scrubber *secrets.Scrubber) (io.Reader, *secrets.Scrubber, error) {
	if scrubber.IsIdle() {
		return response.Body, scrubber, nil
	}
	if response.Request.Method == http.MethodHead || response.ContentLength == 0 ||
		response.StatusCode == http.StatusNotModified || response.StatusCode == http.StatusNoContent {
		return http.NoBody, scrubber, nil
	}
	body, err := decode(response)
	switch {
	case err != nil:
		return nil, nil, err
	case hasEnvelopes(response.Header):
		response.Header.Del("Content-Length") // A compressed message is passed on expanded.
		return body, scrubber.KeepingLength(), nil
	case isProtobuf(response.Header) || response.StatusCode == http.StatusPartialContent || response.ContentLength > maxBuffered:
		return body, scrubber.KeepingLength(), nil
	case response.ContentLength < 0 || strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream"):
		response.Header.Del("Content-Length")
		return body, scrubber, nil
	}
	whole, err := io.ReadAll(body)
	if err != nil {
		return nil, nil, errors.New("the server's response broke off")
	}
	whole = scrubber.Bytes(whole)
	response.Header.Set("Content-Length", strconv.Itoa(len(whole)))
	return bytes.NewReader(whole), &secrets.Scrubber{}, nil
}

// decode decompresses a response's body. It is not compressed again, since the hop to the command is only memory.
func decode(response *http.Response) (body io.Reader, err error) {
	switch strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return response.Body, nil
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(response.Body)
	case "deflate":
		body, err = zlib.NewReader(response.Body)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil || response.StatusCode == http.StatusPartialContent {
		return nil, errors.New("the response has a Content-Encoding that cannot be searched for secrets")
	}
	response.ContentLength = -1
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"} {
		response.Header.Del(name)
	}
	return body, nil
}

type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
