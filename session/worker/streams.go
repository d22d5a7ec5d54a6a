package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/handoff"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

// streams run the work behind stream handles. Each has a pipe, whose other end
// the daemon moves to or from the Host. The daemon bounds their number.
type streams struct {
	mu       sync.Mutex
	byHandle map[string]*task
}

type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // valid after done
}

// A pipeSize is the capacity of a stream's pipe, in bytes.
type pipeSize int

const (
	// prompt keeps the kernel's default size, so that little old output is queued ahead of the effect of a Ctrl-C.
	prompt pipeSize = 0
	// bulk is large, so that both sides wake less often.
	bulk pipeSize = 1 << 20
)

// produce starts work that writes a stream. It fills in stream, a field of result.
func (s *streams) produce(result proto.Message, stream *eipv1.Stream, size pipeSize, work func(context.Context, io.Writer) error) (*link.WithFile, error) {
	theirs, ours, err := openPipe(size)
	if err != nil {
		return nil, err
	}
	stream.Reader = s.start("reader-", ours, func(ctx context.Context) error { return work(ctx, handoff.NewFile(ours)) })
	return &link.WithFile{Message: result, File: theirs}, nil
}

// consume is produce for work that reads.
func (s *streams) consume(result proto.Message, stream *eipv1.Stream, size pipeSize, work func(context.Context, io.Reader) error) (*link.WithFile, error) {
	ours, theirs, err := openPipe(size)
	if err != nil {
		return nil, err
	}
	stream.Writer = s.start("writer-", ours, func(ctx context.Context) error {
		if err := work(ctx, handoff.NewFile(ours)); err != nil {
			return err
		}
		// Read what work has left, such as a tar's padding, so that the Host's last writes do not fail.
		_, err := io.Copy(io.Discard, ours)
		return err
	})
	return &link.WithFile{Message: result, File: theirs}, nil
}

func openPipe(size pipeSize) (r, w *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, wire.Errorf(eipv1.ErrorType_BUSY, "cannot open the stream: %v", err)
	}
	if size != prompt {
		_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, int(size)) // only speed depends on it
	}
	return os.NewFile(uintptr(ends[0]), "stream"), os.NewFile(uintptr(ends[1]), "stream"), nil
}

func (s *streams) start(prefix string, pipe *os.File, work func(context.Context) error) (handle string) {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, done: make(chan struct{})}
	context.AfterFunc(ctx, func() { _ = pipe.Close() }) // unblocks work that waits on the pipe
	go func() {
		defer close(t.done)
		defer cancel()
		if err := work(ctx); err != nil {
			t.err = cmp.Or(ctx.Err(), err)
		}
	}()

	handle = prefix + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHandle == nil {
		s.byHandle = map[string]*task{}
	}
	s.byHandle[handle] = t
	return handle
}

// finish waits for a stream's work, and returns its error. A connection to a port has no work, and always succeeds.
func (s *streams) finish(ctx context.Context, request *linkpb.FinishStream) (*linkpb.Done, error) {
	s.mu.Lock()
	t := s.byHandle[request.GetHandle()]
	delete(s.byHandle, request.GetHandle())
	s.mu.Unlock()
	if t == nil {
		return new(linkpb.Done), nil
	}
	if request.GetAbort() {
		t.cancel()
	}
	defer context.AfterFunc(ctx, t.cancel)()
	<-t.done
	return new(linkpb.Done), t.err
}

// abortAll returns when all work has stopped, and so has removed its half-written files.
func (s *streams) abortAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.byHandle {
		t.cancel()
		<-t.done
	}
}
