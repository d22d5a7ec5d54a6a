package session

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/transfer"
)

// readings are a Session's streams of stored contents. The daemon writes them itself, since no worker can reach the store.
type readings struct {
	mu sync.Mutex
	// byHandle has, for each stream, the channel that receives the result of its write function.
	byHandle map[string]chan error
}

// open returns a stream of what write writes. Closing the stream fails the next write, which ends the work.
func (rs *readings) open(ctx context.Context, transfers *transfer.Table, write func(context.Context, io.Writer) error) (*eipv1.Stream, error) {
	stream := &eipv1.Stream{Reader: "reader-" + rand.Text()}
	return stream, transfers.OpenStream(ctx, eipv1.Direction_READ, func() (*eipv1.Stream, *os.File, error) {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, nil, wire.Errorf(eipv1.ErrorType_BUSY, "cannot open the stream: %v", err)
		}
		done := rs.add(stream.GetReader())
		go func() {
			defer w.Close()
			done <- write(context.Background(), w)
		}()
		return stream, r, nil
	})
}

func (rs *readings) add(handle string) chan<- error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byHandle == nil {
		rs.byHandle = map[string]chan error{}
	}
	rs.byHandle[handle] = make(chan error, 1)
	return rs.byHandle[handle]
}

// take removes and returns a stream's result channel. It returns nil if the worker serves that stream.
func (rs *readings) take(handle string) <-chan error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	defer delete(rs.byHandle, handle)
	return rs.byHandle[handle]
}

// sessionFiles are a worker's files and the readings, as transfer.Files.
type sessionFiles struct {
	workerFiles
	readings *readings
}

func (f sessionFiles) FinishStream(handle string, abort bool) error {
	switch done := f.readings.take(handle); {
	case done == nil:
		return f.workerFiles.FinishStream(handle, abort)
	case abort:
		return nil
	default:
		return <-done
	}
}
