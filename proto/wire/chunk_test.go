package wire

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// An unevenReader makes full, short and empty reads.
type unevenReader struct {
	io.Reader
	*rand.Rand
}

func (r unevenReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:[]int{len(p), r.IntN(len(p)), 0}[r.IntN(3)]])
}

func TestALastingChunkOutlivesAWindowOfLaterOnes(t *testing.T) {
	data := randomBytes(4 * ringBytes)
	for _, limit := range []int{1000, maxChunkBytes, 1 << 20} {
		chunks := NewChunker(unevenReader{bytes.NewReader(data), rand.New(rand.NewPCG(1, 2))}, limit)
		defer chunks.Close()
		var out []byte
		var held [][]byte // as by a peer that reads as late as it may
		for {
			chunk, err := chunks.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			require.LessOrEqual(t, len(chunk.Bytes), limit)
			if !chunk.Lasting() {
				out = append(out, chunk.Bytes...)
			} else if len(chunk.Bytes) > 0 {
				if held = append(held, chunk.Bytes); len(held) > WindowChunks {
					out, held = append(out, held[0]...), held[1:]
				}
			}
		}
		require.Len(t, held, WindowChunks)
		require.True(t, bytes.Equal(data, append(out, bytes.Join(held, nil)...)), limit)
	}
}

// lastingChunk returns a chunk of size bytes, and a copy of them.
func lastingChunk(t *testing.T, size int) (*Chunker, Chunk, []byte) {
	chunks := NewChunker(rand.NewChaCha8([32]byte{}), size)
	for {
		chunk, err := chunks.Next()
		require.NoError(t, err)
		if chunk.Lasting() {
			return chunks, chunk, bytes.Clone(chunk.Bytes)
		}
	}
}

func TestAClosedChunkerLeavesTheNextOnesMemoryAlone(t *testing.T) {
	closed, _, _ := lastingChunk(t, 1000)
	closed.Close()
	next, chunk, want := lastingChunk(t, 1000) // most likely at the same address
	defer next.Close()
	closed.Close()
	_, err := closed.Next()
	require.ErrorIs(t, err, fs.ErrClosed)
	require.Equal(t, want, chunk.Bytes)
}

func TestAChunkerNeedsRoom(t *testing.T) {
	require.Panics(t, func() { NewChunker(bytes.NewReader(nil), 0) })
}

func requireMessage(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	kind, message, err := NewStream(r, nil, MessageLimits{DataBytes: 1 << 20}).ReadMessage()
	require.NoError(t, err)
	require.Equal(t, DataMessage, kind)
	require.True(t, bytes.Equal(want, message.Bytes))
}

func TestAPipeIsLentAChunkAndKeepsItPastClose(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has vmsplice")
	}
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	chunks, chunk, want := lastingChunk(t, 2*maxJoinedBytes)
	require.NoError(t, WriteChunk(NewStream(nil, w, MessageLimits{}), nil, chunk))
	chunk.Bytes[0]++ // which shows only if nothing was copied
	want[0]++
	chunks.Close()
	requireMessage(t, r, want)
}

func TestAChunkPassesThroughANarrowPipeAndWhatIsNoPipe(t *testing.T) {
	chunks, chunk, payload := lastingChunk(t, maxChunkBytes)
	defer chunks.Close()
	want := append([]byte("head"), payload...)
	write := func(w io.Writer) error { return WriteChunk(NewStream(nil, w, MessageLimits{}), []byte("head"), chunk) }

	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	written := make(chan error)
	go func() { written <- write(w) }()
	requireMessage(t, r, want)
	require.NoError(t, <-written)
	require.NoError(t, r.Close())
	assert.Error(t, write(w), "nobody reads")

	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, write(file))
	requireMessage(t, io.NewSectionReader(file, 0, 1<<20), want)

	var buffer bytes.Buffer
	require.NoError(t, write(&buffer))
	requireMessage(t, &buffer, want)
}
