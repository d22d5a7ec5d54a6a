package wsconn

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// batchBytes is the most that one write to the network holds back.
const batchBytes = 128 << 10

// A link is the byte stream under a WebSocket. It tells a network's faults from
// a peer's, and joins the library's 4 KiB writes.
type link struct {
	stream io.ReadWriteCloser
	reads  atomic.Uint64
	lost   atomic.Pointer[error]

	writing  sync.Mutex
	out      *bufio.Writer
	batching bool
}

func newLink(stream io.ReadWriteCloser) *link {
	return &link{stream: stream, out: bufio.NewWriterSize(stream, batchBytes)}
}

// Read never returns io.EOF: in the middle of a message the library would take
// it for the message's end, and deliver a part as the whole.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.stream.Read(p)
	if n > 0 {
		l.reads.Add(1)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the peer left without a close frame")
	}
	return n, l.note(err)
}

func (l *link) Write(p []byte) (int, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	n, err := l.out.Write(p)
	if err == nil && !l.batching {
		err = l.out.Flush()
	}
	return n, l.note(err)
}

// batch holds back what write writes, until it returns.
func (l *link) batch(write func() error) error {
	l.writing.Lock()
	l.batching = true
	l.writing.Unlock()

	err := write()

	l.writing.Lock()
	defer l.writing.Unlock()
	l.batching = false
	return cmp.Or(err, l.note(l.out.Flush()))
}

func (l *link) Close() error { return l.stream.Close() }

// note keeps the first failure, and returns it for every later one.
func (l *link) note(err error) error {
	if err == nil {
		return nil
	}
	lost := fmt.Errorf("%w: %w", ErrLost, err)
	l.lost.CompareAndSwap(nil, &lost)
	return l.failure()
}

func (l *link) failure() error {
	if lost := l.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}
