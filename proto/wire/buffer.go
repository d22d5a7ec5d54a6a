package wire

import (
	"math/bits"
	"sync"
)

// A Buffer is pooled memory for one message. Whoever holds it last calls Release.
type Buffer struct{ Bytes []byte }

// Pools hold capacities of 1<<class; anything larger is left to the collector.
const minClass, maxClass = 12, 21

var bufferPools [maxClass + 1]sync.Pool

// NewBuffer returns a buffer of length n, whose content is undefined.
func NewBuffer(n int) *Buffer {
	class := max(minClass, bits.Len(uint(max(n, 1)-1)))
	if class > maxClass {
		return &Buffer{make([]byte, n)}
	}
	if b, ok := bufferPools[class].Get().(*Buffer); ok {
		b.Bytes = b.Bytes[:n]
		return b
	}
	return &Buffer{make([]byte, n, 1<<class)}
}

// Release returns b to its pool. Neither b nor a slice of it may be used again.
func (b *Buffer) Release() {
	if class := bits.Len(uint(cap(b.Bytes))) - 1; class >= minClass && class <= maxClass {
		bufferPools[class].Put(b)
	}
}
