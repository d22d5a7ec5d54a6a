package http

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	nethttp "net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/daemon/carrier/internal/carriertest"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const chunked = "Transfer-Encoding: chunked\r\n\r\n"

func (h *host) openWriter(path string, timeoutMs uint64) string {
	params := &eipv1.FileOpenWriterParams{Context: operation(), Path: path, Mode: eipv1.WriteMode_UPSERT, TransferTimeoutMs: timeoutMs}
	return call[*eipv1.FileOpenWriterResult](h, params).GetWriter()
}

func (h *host) openReader(path string) string {
	return call[*eipv1.FileOpenReaderResult](h, &eipv1.FileOpenReaderParams{Context: operation(), Path: path}).GetReader()
}

// openLargeReader opens more than the sockets' buffers hold.
func (h *host) openLargeReader() string {
	path := filepath.Join(h.TempDir(), "large")
	require.NoError(h, os.WriteFile(path, nil, 0o600))
	require.NoError(h, os.Truncate(path, carriertest.FileBytes))
	return h.openReader(path)
}

func TestBytesGoUpAndComeBack(t *testing.T) {
	h := openSession(t)
	for _, content := range []string{"", strings.Repeat("\x00\xff\r\n.", chunkBytes)} {
		path, digest := filepath.Join(t.TempDir(), "file"), fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		writer := h.openWriter(path, 0)
		got := h.do(h.transfer("POST", writer, "write", unsized(content)))
		require.Equal(t, 204, got.status)
		assert.Equal(t, bytesType, got.header.Get("Content-Type"))
		call[*eipv1.FileCommitWriterResult](h, &eipv1.FileCommitWriterParams{
			Context: operation(), Writer: writer, TransferredBytes: uint64(len(content)), TransferDigest: digest,
		})
		assert.Equal(t, 204, h.do(h.transfer("DELETE", writer, "write", nil)).status, "a late reset is ignored")

		reader := h.openReader(path)
		got = h.do(h.transfer("POST", reader, "read", nil))
		require.Equal(t, 200, got.status)
		assert.Equal(t, bytesType, got.header.Get("Content-Type"))
		assert.True(t, content == string(got.body))
		assert.Equal(t, 409, h.do(h.transfer("POST", reader, "read", nil)).status, "a handle attaches once")
		closed := call[*eipv1.FileCloseReaderResult](h, &eipv1.FileCloseReaderParams{Context: operation(), Reader: reader})
		assert.Equal(t, digest, closed.GetCompletion().GetDigest())
	}
}

func TestABadTransferRequestSpendsNoHandle(t *testing.T) {
	h := openSession(t)
	reader := h.openLargeReader()
	for name, c := range map[string]struct {
		request *nethttp.Request
		status  int
	}{
		"another type":        {h.transfer("POST", reader, "read", nil, "Content-Type", jsonType), 415},
		"no Session":          {h.transfer("POST", "", "read", nil, sessionHeader, ""), 409},
		"an unknown Session":  {h.transfer("POST", reader, "read", nil, sessionHeader, "other"), 409},
		"no handle":           {h.transfer("POST", "", "read", nil), 400},
		"a long handle":       {h.transfer("POST", strings.Repeat("h", 513), "read", nil), 400},
		"an unknown handle":   {h.transfer("DELETE", "other", "read", nil), 409},
		"no direction":        {h.transfer("POST", reader, "", nil), 400},
		"the other direction": {h.transfer("POST", reader, "write", nil), 409},
		"a read with a body":  {h.transfer("POST", reader, "read", unsized("x")), 400},
		"a reset with a body": {h.transfer("DELETE", reader, "read", strings.NewReader("x")), 400},
	} {
		assert.Equal(t, c.status, h.do(c.request).status, name)
	}
	assert.Len(t, h.do(h.transfer("POST", reader, "read", nil)).body, carriertest.FileBytes)
}

func TestAResetDownloadCannotLookWhole(t *testing.T) {
	h := openSession(t)
	reader := h.openLargeReader()
	response, err := nethttp.DefaultClient.Do(h.transfer("POST", reader, "read", nil))
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	for range 2 {
		require.Equal(t, 204, h.do(h.transfer("DELETE", reader, "read", nil)).status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestAFailedUploadSaysHowAndCannotBeCommitted(t *testing.T) {
	h := openSession(t)
	for status, upload := range map[int]func(path string) (writer string, status int){
		400: func(path string) (string, int) {
			writer := h.openWriter(path, 0)
			return writer, h.statusOn(h.begin(h.transfer("POST", writer, "write", nil), chunked+"not a size\r\n"))
		},
		408: func(path string) (string, int) {
			for timeoutMs := uint64(50); ; timeoutMs *= 2 { // 409 if it expired before it attached
				writer := h.openWriter(path, timeoutMs)
				if status := h.statusOn(h.begin(h.transfer("POST", writer, "write", nil), chunked)); status != 409 || timeoutMs > 20_000 {
					return writer, status
				}
			}
		},
		409: func(path string) (string, int) {
			writer := h.openWriter(path, 0)
			conn := h.begin(h.transfer("POST", writer, "write", nil, "Expect", "100-continue"), chunked)
			require.Equal(t, 100, h.statusOn(conn), "it is attached")
			require.Equal(t, 204, h.do(h.transfer("DELETE", writer, "write", nil)).status)
			return writer, h.statusOn(conn)
		},
		413: func(path string) (string, int) {
			writer := h.openWriter(path, 0)
			return writer, h.do(h.transfer("POST", writer, "write", bytes.NewReader(make([]byte, carriertest.FileBytes+1)))).status
		},
	} {
		path := filepath.Join(t.TempDir(), "file")
		writer, got := upload(path)
		assert.Equal(t, status, got)
		assert.NotNil(t, h.try(&eipv1.FileCommitWriterParams{Context: operation(), Writer: writer, TransferDigest: fmt.Sprintf("%x", sha256.Sum256(nil))}).Error)
		assert.NoFileExists(t, path)
	}
}

func TestAnIdleStreamIsResetWhenItsHostLeaves(t *testing.T) {
	h := openSession(t)
	opened, err := wire.ParseResponse(h.do(h.controlRequest(&eipv1.WatchOpenParams{Context: operation(), Path: t.TempDir()}, extensionsHeader, "true")).body, wire.Newest)
	require.NoError(t, err)
	var watch eipv1.WatchOpenResult
	require.NoError(t, wire.UnmarshalJSON(opened.Result, wire.Newest, &watch))
	response, err := nethttp.DefaultClient.Do(h.transfer("POST", watch.GetStream().GetReader(), "read", nil))
	require.NoError(t, err)
	require.Equal(t, nethttp.StatusOK, response.StatusCode)

	// The watch's goroutine is the only one here that reads a stream.
	reading := func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("transfer.source.read"))
	}
	require.Eventually(t, reading, time.Minute, 10*time.Millisecond)
	require.NoError(t, response.Body.Close())
	assert.Eventually(t, func() bool { return !reading() }, time.Minute, 10*time.Millisecond)
}
