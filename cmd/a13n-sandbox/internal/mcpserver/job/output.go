package job

import (
	"fmt"
	"os"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/text"
)

// memoryBytes of an Output cost no file.
const memoryBytes = 64 << 10

// An Output keeps one stream of a command. Past its limit it keeps the first
// and the last half of that many bytes.
type Output struct {
	half int64

	mu    sync.Mutex
	size  int64
	ended bool
	// The bytes are in memory until there is a file, which has no name. Its second half is a ring.
	memory []byte
	file   *os.File
	// shown is where the next call of News starts.
	shown int64
}

func newOutput(limit int64) *Output { return &Output{half: limit / 2} }

// A Span is a range of a stream.
type Span struct{ Offset, Bytes int64 }

func (s Span) end() int64 { return s.Offset + s.Bytes }

// An Excerpt is Head, then the bytes of Omitted, then Tail. No character is split between them.
type Excerpt struct {
	Offset     int64
	Head, Tail []byte
	Omitted    Span
	// Lost is the part of Omitted that is no longer kept.
	Lost Span
	// More says that the stream goes on after the excerpt, or still may.
	More bool
}

// End returns the offset that follows the excerpt.
func (e Excerpt) End() int64 {
	return e.Offset + int64(len(e.Head)) + e.Omitted.Bytes + int64(len(e.Tail))
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file == nil && o.size+int64(len(p)) <= min(memoryBytes, o.half) {
		o.memory = append(o.memory, p...)
		o.size += int64(len(p))
		return len(p), nil
	}
	err := o.spill()
	if err == nil {
		err = o.transfer(o.file.WriteAt, p, o.size)
	}
	if err != nil {
		return 0, fmt.Errorf("keep the output in TMPDIR: %w", err)
	}
	o.size += int64(len(p))
	return len(p), nil
}

func (o *Output) spill() error {
	if o.file != nil {
		return nil
	}
	file, err := os.CreateTemp("", "a13n-sandbox-output-")
	if err != nil {
		return err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = file.Write(o.memory)
	}
	if err != nil {
		_ = file.Close() // nothing of it is wanted
		return err
	}
	o.file, o.memory = file, nil
	return nil
}

// transfer moves p to or from the place that the stream's offset has in the file.
func (o *Output) transfer(move func(p []byte, position int64) (int, error), p []byte, offset int64) error {
	for len(p) > 0 {
		position := min(offset, o.half+offset%o.half)
		n, err := move(p[:min(int64(len(p)), 2*o.half-position)], position)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (o *Output) lost() Span { return Span{o.half, max(o.size-2*o.half, 0)} }

// read returns the bytes from start up to end, which must all be kept, less a last character that is not whole.
func (o *Output) read(start, end int64) ([]byte, error) {
	data := make([]byte, end-start)
	if o.file == nil && o.memory == nil && len(data) > 0 {
		return nil, os.ErrClosed
	} else if o.file == nil {
		copy(data, o.memory[min(start, int64(len(o.memory))):])
	} else if err := o.transfer(o.file.ReadAt, data, start); err != nil {
		return nil, err
	}
	if end == o.size && o.ended {
		return data, nil
	}
	return text.TrimPartialEnd(data), nil
}

// News returns what has come since the last call: all of it, or if that is over
// budget bytes, its start and its end.
func (o *Output) News(budget int64) (Excerpt, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	headEnd, tailStart := o.size, o.size
	if o.size-o.shown > budget {
		headEnd, tailStart = o.shown+budget/2, o.size-budget/2
	}
	if lost := o.lost(); lost.Bytes > 0 && o.shown < lost.end() {
		headEnd = min(headEnd, max(o.shown, lost.Offset))
		tailStart = max(lost.end(), o.size-budget/2)
	}
	e, err := o.excerpt(o.shown, headEnd, tailStart, o.size)
	if err == nil {
		o.shown = e.End()
	}
	return e, err
}

// Page returns up to budget bytes in a row, from offset or else from the first kept byte after it.
func (o *Output) Page(offset, budget int64) (Excerpt, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	end := min(offset+budget, o.size)
	switch lost := o.lost(); {
	case offset > o.size:
		return Excerpt{}, fmt.Errorf("the offset %d is past the end, which is at %d", offset, o.size)
	case lost.Bytes > 0 && offset < lost.end() && end > lost.Offset:
		headEnd := max(offset, lost.Offset)
		return o.excerpt(offset, headEnd, lost.end(), min(lost.end()+budget-(headEnd-offset), o.size))
	default:
		return o.excerpt(offset, end, end, end)
	}
}

func (o *Output) excerpt(start, headEnd, tailStart, end int64) (e Excerpt, err error) {
	e.Offset = start
	if e.Head, err = o.read(start, headEnd); err != nil {
		return e, err
	}
	if headEnd < tailStart {
		tail, err := o.read(tailStart, end)
		if err != nil {
			return e, err
		}
		e.Tail = text.TrimPartialStart(tail)
		e.Omitted.Offset = start + int64(len(e.Head))
		e.Omitted.Bytes = tailStart + int64(len(tail)-len(e.Tail)) - e.Omitted.Offset
		if from, to := max(e.Omitted.Offset, o.lost().Offset), o.lost().end(); from < to {
			e.Lost = Span{from, to - from}
		}
	}
	e.More = !o.ended || e.End() < o.size
	return e, nil
}

// Size returns how many bytes the command has written.
func (o *Output) Size() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size
}

func (o *Output) kept() int64 { return min(o.Size(), 2*o.half) }

func (o *Output) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
}

// free makes later reads fail.
func (o *Output) free() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil {
		_ = o.file.Close() // nothing of it is wanted
	}
	o.memory = nil
}
