package wire

import "slices"

// WindowChunks is how many chunks of one transfer may be sent and not yet credited.
const WindowChunks = 8

// A Window is the sender's side of a transfer's flow control. The zero value
// is open. It is not safe for concurrent use.
type Window struct {
	sent uint64
	ends []uint64 // where each outstanding chunk ends
}

// Offset returns the number of bytes sent so far.
func (w *Window) Offset() uint64 { return w.sent }

// Full reports whether the next chunk must wait for credit.
func (w *Window) Full() bool { return len(w.ends) >= WindowChunks }

// Drained reports whether every chunk has been credited.
func (w *Window) Drained() bool { return len(w.ends) == 0 }

// Send records a chunk of n bytes and returns its offset.
func (w *Window) Send(n int) uint64 {
	offset := w.sent
	w.sent += uint64(n)
	w.ends = append(w.ends, w.sent)
	return offset
}

// Credit frees the chunks up to offset. It reports false if none ends there.
func (w *Window) Credit(offset uint64) bool {
	i := slices.Index(w.ends, offset)
	w.ends = slices.Delete(w.ends, 0, i+1)
	return i >= 0
}
