package wire

import (
	"io"
	"io/fs"
)

const (
	// ringBytes is one huge page, which costs one fault and is quick to pin.
	ringBytes = 2 << 20
	// ringChunks leaves room to read the next chunk while a full window is out.
	ringChunks = WindowChunks + 1
	// maxChunkBytes is a whole number of pages.
	maxChunkBytes = ringBytes / ringChunks &^ (4<<10 - 1)
	// bulkChunks is how many full chunks show that a transfer is worth a ring.
	bulkChunks = 4
)

// A Chunk is the next part of a transfer's bytes.
type Chunk struct {
	Bytes   []byte
	lasting bool
}

// Lasting reports whether Bytes stay as they are while WindowChunks more are
// read, until the Chunker is closed. Otherwise the next read overwrites them.
func (c Chunk) Lasting() bool { return c.lasting }

// WriteChunk sends head and chunk as one data message. On a Stream into a pipe
// a lasting chunk is not copied, so its sender must keep to a Window: only the
// credit tells that the peer has read it. Any other conn gets a plain WriteMessage.
func WriteChunk(conn MessageConn, head []byte, chunk Chunk) error {
	s, isStream := conn.(*Stream)
	if !isStream || !chunk.lasting || len(chunk.Bytes) <= maxJoinedBytes {
		return conn.WriteMessage(DataMessage, head, chunk.Bytes)
	}
	s.joined = append(appendHeaders(s.joined[:0], DataMessage, len(head)+len(chunk.Bytes)), head...)
	if _, err := s.out.Write(s.joined); err != nil {
		return err
	}
	if rest := lend(s.out, chunk.Bytes); len(rest) > 0 {
		_, err := s.out.Write(rest)
		return err
	}
	return nil
}

// A Chunker cuts what a transfer sends into chunks. It starts with one buffer,
// and takes a ring of them once the bytes come in bulk.
//
// The ring is not the collector's memory. What a pipe still refers to after
// Close is therefore never used for anything else, and a goroutine that touches
// a chunk after Close crashes. One goroutine uses a Chunker.
type Chunker struct {
	source io.Reader
	buffer *Buffer // nil once closed
	full   int     // chunks that filled the buffer
	ring   []byte
	slot   int
}

// NewChunker returns a Chunker whose chunks have at most limit bytes, which
// must be positive. The caller closes it.
func NewChunker(source io.Reader, limit int) *Chunker {
	if limit <= 0 {
		panic("wire: a Chunker's limit must be positive")
	}
	return &Chunker{source: source, buffer: NewBuffer(min(limit, maxChunkBytes))}
}

// Next makes one Read. As with that, bytes may come with an error, and none without one.
func (c *Chunker) Next() (Chunk, error) {
	if c.buffer == nil {
		return Chunk{}, fs.ErrClosed
	}
	room := c.buffer.Bytes
	if c.ring != nil {
		room = c.ring[c.slot*maxChunkBytes:][:len(room)]
	}
	n, err := c.source.Read(room)
	chunk := Chunk{Bytes: room[:n], lasting: c.ring != nil}
	switch {
	case chunk.lasting && n > 0:
		c.slot = (c.slot + 1) % ringChunks
	case n == len(room):
		if c.full++; c.full == bulkChunks {
			c.ring = mapRing()
		}
	}
	return chunk, err
}

// Close frees the memory. No chunk may be touched afterwards. A second Close does nothing.
func (c *Chunker) Close() {
	if c.buffer != nil {
		c.buffer.Release()
	}
	if c.ring != nil {
		unmapRing(c.ring)
	}
	*c = Chunker{}
}
