package intercept

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"a13n-sandbox/egress/internal/secrets"
)

// gRPC, gRPC-Web and Connect put each message in an envelope: a byte of flags, and four of length.
const (
	envelopeBytes  = 5
	compressedFlag = 0x01
	knownFlags     = 0x83
	// maxExpanded bounds a compressed message, which is held whole to learn its length.
	maxExpanded = 16 << 20
)

var errBadEnvelope = errors.New("a gRPC message is malformed, or cannot be searched for secrets")

func mediaType(header http.Header) string {
	kind, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

func hasEnvelopes(header http.Header) bool {
	kind, _, _ := strings.Cut(mediaType(header), "+")
	return kind == "application/grpc" || kind == "application/grpc-web" || kind == "application/connect"
}

// isProtobuf reports whether the body states the lengths of its own parts.
func isProtobuf(header http.Header) bool {
	kind := mediaType(header)
	return kind == "application/proto" || kind == "application/protobuf" || kind == "application/x-protobuf"
}

// scrubEnvelopes copies messages, each as soon as it is whole. scrubber must keep lengths.
func scrubEnvelopes(dst io.Writer, src io.Reader, scrubber *secrets.Scrubber) error {
	w, stream, buffer := bufio.NewWriter(dst), scrubber.NewStream(), make([]byte, readBuffer)
	for {
		var envelope [envelopeBytes]byte
		if _, err := io.ReadFull(src, envelope[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || envelope[0]&^knownFlags != 0 {
			return errBadEnvelope
		}
		left := int64(binary.BigEndian.Uint32(envelope[1:]))
		message := io.LimitReader(src, left)
		if envelope[0]&compressedFlag != 0 && left > 0 {
			expanded, err := expand(message)
			if err != nil {
				return err
			}
			message, left = bytes.NewReader(expanded), int64(len(expanded))
			envelope[0] &^= compressedFlag
			binary.BigEndian.PutUint32(envelope[1:], uint32(left))
		}
		_, _ = w.Write(envelope[:]) // A bufio.Writer keeps its first error for Flush.
		for left > 0 {
			piece := buffer[:min(left, readBuffer)]
			if _, err := io.ReadFull(message, piece); err != nil {
				return err
			}
			left -= int64(len(piece))
			_, _ = w.Write(stream.Next(piece, left == 0))
		}
		if err := w.Flush(); err != nil {
			return err
		}
	}
}

// expand decompresses a message. Some servers compress their messages whatever the request accepts, if the request was compressed.
func expand(message io.Reader) ([]byte, error) {
	r, err := gzip.NewReader(message)
	if err != nil {
		return nil, errBadEnvelope
	}
	expanded, err := io.ReadAll(io.LimitReader(r, maxExpanded+1))
	if err != nil || len(expanded) > maxExpanded {
		return nil, errBadEnvelope
	}
	return expanded, nil
}
