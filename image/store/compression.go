package store

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Decompress goes by the first bytes, since media types and file names are often wrong. Close leaves from open.
func Decompress(from io.Reader) (_ io.ReadCloser, wasCompressed bool, _ error) {
	buffered := bufio.NewReaderSize(from, 64<<10)
	head, _ := buffered.Peek(10) // a failure comes again at the first read
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		reader, err := gzip.NewReader(buffered)
		return reader, true, err
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		reader, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, true, err
		}
		return reader.IOReadCloser(), true, nil
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(buffered)), true, nil
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return nil, true, errors.New("it is compressed with xz, which cannot be read: run unxz on it first")
	default:
		return io.NopCloser(buffered), false, nil
	}
}
