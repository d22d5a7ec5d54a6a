package wire

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readOne(text string) (MessageKind, *Buffer, error) {
	return NewStream(strings.NewReader(text), nil, MessageLimits{ControlBytes: 8, DataBytes: 4}).ReadMessage()
}

// filler returns n distinct header lines of this many bytes each.
func filler(n, size int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "x%02d:%s\r\n", i, strings.Repeat("v", size-6))
	}
	return lines.String()
}

func TestStreamSpelling(t *testing.T) {
	var out strings.Builder
	s := NewStream(nil, &out, MessageLimits{})
	require.NoError(t, s.WriteMessage(ControlMessage, []byte("{}"), nil))
	require.NoError(t, s.WriteMessage(DataMessage, []byte("a"), []byte("bc")))
	assert.Equal(t, "Content-Length: 2\r\nContent-Type: application/json; charset=utf-8\r\n\r\n{}"+
		"Content-Length: 3\r\nContent-Type: application/vnd.a13n.eip-data\r\n\r\nabc", out.String())
}

func TestStreamCarriesEverySizeInPieces(t *testing.T) {
	var pipe bytes.Buffer
	s := NewStream(iotest.HalfReader(&pipe), &pipe, MessageLimits{DataBytes: 8 << 20})
	sizes := []int{0, 1, 4096, maxJoinedBytes, 1<<maxClass + 1}
	for _, headSize := range sizes {
		for _, payloadSize := range sizes {
			head, payload := bytes.Repeat([]byte{0xff}, headSize), bytes.Repeat([]byte{'\n'}, payloadSize)
			require.NoError(t, s.WriteMessage(DataMessage, head, payload))
			kind, body, err := s.ReadMessage()
			require.NoError(t, err)
			assert.Equal(t, DataMessage, kind)
			assert.True(t, bytes.Equal(append(head, payload...), body.Bytes), "%d+%d bytes", headSize, payloadSize)
			body.Release()
		}
	}
	_, _, err := s.ReadMessage()
	assert.Equal(t, io.EOF, err)
}

func TestStreamReportsAClosedPeer(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	require.ErrorIs(t, NewStream(nil, w, MessageLimits{}).WriteMessage(DataMessage, nil, make([]byte, 1<<16)), io.ErrClosedPipe)
}

func TestAcceptedHeaders(t *testing.T) {
	for extra, want := range map[string]MessageKind{
		"":                                  ControlMessage,
		"content-type:APPLICATION/JSON\r\n": ControlMessage,
		"X-Trace-1: \ta: b \t\r\n":          ControlMessage,
		filler(31, 7):                       ControlMessage,
		filler(1, 4096):                     ControlMessage,
		"Content-Type: " + strings.ToUpper(dataContentType) + "\r\n": DataMessage,
	} {
		kind, body, err := readOne(extra + "CONTENT-LENGTH:\t2 \r\n\r\n{}")
		require.NoError(t, err, excerpt(extra))
		assert.Equal(t, want, kind)
		assert.Equal(t, "{}", string(body.Bytes))
	}
}

func TestRefusedHeaders(t *testing.T) {
	refused := func(text, want string) {
		t.Helper()
		_, _, err := readOne(text)
		require.ErrorContains(t, err, want, excerpt(text))
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, length := range []string{"-2", "+2", "02", "2.0", "0x2", "2 2", "1_0", "18446744073709551616"} {
		refused("Content-Length: "+length+"\r\n\r\n{}", "Content-Length must be")
	}
	for extra, want := range map[string]string{
		"content-length: 2\r\n":      "repeated",
		"Authorization: hunter2\r\n": "not allowed",
		"Content-Encoding: gzip\r\n": "not allowed",
		"Transfer-Encoding: a\r\n":   "not allowed",
		"EIP-Session: hunter2\r\n":   "not allowed",
		"Content-Type: hunter2\r\n":  "Content-Type must be",
		"X: a\n":                     "CRLF",
		"hunter2\r\n":                "lines like",
		"X:\r\n":                     "lines like",
		": a\r\n":                    "lines like",
		"X : a\r\n":                  "lines like",
		"X_Y: a\r\n":                 "lines like",
		"X: é\r\n":                   "ASCII",
		"X: a\x00\r\n":               "lines like",
		filler(32, 7):                "may have 32",
		filler(1, 4097):              "a line may have",
		filler(2, 4096):              "a block",
	} {
		refused(extra+"Content-Length: 2\r\n\r\n{}", want)
	}
	refused("\r\n{}", "Content-Length is missing")
	refused("Content-Length: 9\r\n\r\n", "exceeds the limit of 8")
	refused("Content-Length: 18446744073709551615\r\n\r\n", "exceeds the limit of 8")
	refused("Content-Length: 5\r\nContent-Type: "+dataContentType+"\r\n\r\n", "exceeds the limit of 4")
	refused("Content-Length: 1\r\n\r\n\xff", "not UTF-8")
}

func TestEndOfStreamInAMessageIsNotACleanEnd(t *testing.T) {
	const message = "Content-Length: 2\r\n\r\n{}"
	for n := 1; n < len(message); n++ {
		_, _, err := readOne(message[:n])
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.NotErrorIs(t, err, io.EOF)
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add("Content-Length: 2\r\nX: y\r\n\r\n{}")
	f.Add("Content-Type: " + dataContentType + "\r\nContent-Length: 1\r\n\r\n\xff")
	f.Fuzz(func(t *testing.T, text string) {
		_, body, err := readOne(text)
		if err != nil {
			return
		}
		defer body.Release()
		_, rest, _ := strings.Cut(text, "\r\n\r\n")
		require.LessOrEqual(t, len(body.Bytes), 8)
		require.True(t, strings.HasPrefix(rest, string(body.Bytes)))
	})
}
