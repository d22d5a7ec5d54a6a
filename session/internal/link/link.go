// Package link is the socket between the daemon and one worker or gateway. Either side may
// call the other, with a protobuf message and at most one descriptor.
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/handoff"
)

// WorkerArgument is the argument that makes the daemon's binary a worker, and
// WorkerDescriptor is where that worker finds its end of the link.
const (
	WorkerArgument   = "session-worker"
	WorkerDescriptor = 3
)

// GatewayArgument is the argument that makes the daemon's binary a gateway, which finds the Session's sockets
// in the descriptors after WorkerDescriptor. GatewaySendings bounds that gateway's Sending calls in flight.
const (
	GatewayArgument = "session-gateway"
	GatewaySendings = 64
)

var (
	// ErrNotSent means that the peer never got the call.
	ErrNotSent = errors.New("the link is closed")
	// ErrLost means that the link closed while the peer had the call.
	ErrLost = errors.New("the link closed during the call")
	// ErrOverdue means that the peer went on long after the call's context ended.
	ErrOverdue = errors.New("the call went unanswered")
)

// stopGrace is how long a call still waits for the peer's answer after its context has ended.
const stopGrace = 5 * time.Second

// Limits bound what a peer can make this side hold. Breaking one closes the link.
type Limits struct {
	MessageBytes uint64
	Calls        int
}

// A Link is one end of the socket.
type Link struct {
	socket   *socket
	maxCalls int
	handlers atomic.Pointer[Handlers]
	// runner runs the handlers from HandleBrief, and serving counts the others.
	runner  handoff.Runner
	serving sync.WaitGroup
	wakers  handoff.Wakers

	mu      sync.Mutex
	closed  bool
	lastID  uint64
	waiting map[uint64]waiter             // our calls
	running map[uint64]context.CancelFunc // the peer's
}

// A waiter is a call that has no answer yet.
type waiter struct {
	answers chan *packet
	waker   *handoff.Waker
}

// Pair returns the two ends of a new socket.
func Pair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link"), nil
}

// New makes a Link of end, which it closes. No call is answered until Serve runs.
func New(end *os.File, limits Limits) (*Link, error) {
	s, err := newSocket(end, limits.MessageBytes)
	if err != nil {
		return nil, err
	}
	return &Link{socket: s, maxCalls: limits.Calls, waiting: map[uint64]waiter{}, running: map[uint64]context.CancelFunc{}}, nil
}

// SetHandlers replaces what serves the peer. It must first be called before Serve.
func (l *Link) SetHandlers(h Handlers) { l.handlers.Store(&h) }

// Close makes Serve return, and with that fails every call in flight.
func (l *Link) Close() { l.socket.close() }

// Notify sends a message that gets no answer. It does nothing if the link is closed.
func (l *Link) Notify(notice proto.Message) { _ = l.socket.send(header{kind: kindNotice}, notice) }

// Call sends params and fills result. When ctx ends the peer is told, and Call
// still waits for its answer: only the peer knows how far the work got.
func (l *Link) Call(ctx context.Context, params, result proto.Message) error {
	h := header{kind: kindCall}
	if deadline, ok := ctx.Deadline(); ok {
		h.timeout = max(time.Until(deadline), 1)
	}
	w := waiter{make(chan *packet, 1), l.wakers.Get()}
	defer l.wakers.Put(w.waker)
	l.mu.Lock()
	l.lastID++
	h.id = l.lastID
	if !l.closed { // on a closed link the send below fails
		l.waiting[h.id] = w
	}
	l.mu.Unlock()
	defer l.forget(h.id, w.answers)

	if err := l.sendWithin(ctx, h, params); err != nil {
		return err
	}
	w.waker.Wait(ctx, func() bool { return len(w.answers) > 0 })
	answer, err := l.await(ctx, h.id, w.answers)
	if err != nil {
		return err
	}
	defer answer.release()
	if answer.kind == kindResult {
		return answer.decode(result)
	}
	failure := &eipv1.Error{Data: new(eipv1.ErrorData)}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(answer.body.Bytes, failure); err != nil {
		return err
	}
	return failure
}

// sendWithin closes the link if the peer is still not reading long after ctx has
// ended: half a message cannot be taken back.
func (l *Link) sendWithin(ctx context.Context, h header, m proto.Message) error {
	var sent atomic.Bool
	defer sent.Store(true)
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(stopGrace, func() {
			if !sent.Load() {
				l.Close()
			}
		})
	})()
	return l.socket.send(h, m)
}

func (l *Link) await(ctx context.Context, id uint64, answers <-chan *packet) (*packet, error) {
	var overdue <-chan time.Time
	for done := ctx.Done(); ; done = nil {
		select {
		case answer, ok := <-answers:
			if !ok {
				return nil, ErrLost
			}
			return answer, nil
		case <-done:
			if errors.Is(ctx.Err(), context.Canceled) { // the call's header already carried any deadline
				_ = l.socket.send(header{kind: kindCancel, id: id}, nil)
			}
			overdue = time.After(stopGrace)
		case <-overdue:
			return nil, ErrOverdue
		}
	}
}

func (l *Link) forget(id uint64, answers chan *packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiting, id)
	select {
	case late := <-answers:
		if late != nil {
			late.release()
		}
	default:
	}
}

// Serve handles what arrives until either side closes the link, which is no
// error. It cancels the calls still running; Wait waits for them.
func (l *Link) Serve() error {
	defer l.shutDown()
	for {
		p, err := l.socket.receive()
		if err == nil {
			err = l.dispatch(p)
		}
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, os.ErrClosed), errors.Is(err, unix.ECONNRESET):
			return nil
		case err != nil:
			return err
		}
	}
}

// Wait returns once Serve's last handler has. Call it after Serve.
func (l *Link) Wait() {
	l.runner.Close()
	l.serving.Wait()
}

func (l *Link) shutDown() {
	l.Close()
	l.socket.closeUnclaimed()
	l.wakers.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for id, w := range l.waiting {
		close(w.answers)
		delete(l.waiting, id)
	}
	for _, cancel := range l.running {
		cancel()
	}
}

func (l *Link) dispatch(p *packet) error {
	if p.kind == kindResult || p.kind == kindError {
		l.deliver(p)
		return nil
	}
	defer p.release()
	if p.kind == kindCancel {
		l.mu.Lock()
		defer l.mu.Unlock()
		if cancel := l.running[p.id]; cancel != nil {
			cancel()
		}
		return nil
	}
	h, ok := (*l.handlers.Load())[p.name]
	if !ok || p.kind == kindNotice && !h.listens {
		return fmt.Errorf("the link has no handler for %q", p.name)
	}
	run, err := h.prepare(p)
	if err != nil {
		run = func(context.Context) (proto.Message, error) { return nil, err }
	}
	if p.kind == kindNotice {
		_, err := run(context.Background())
		return err
	}
	if h.brief {
		return l.start(p.header, run, l.runner.Go)
	}
	return l.start(p.header, run, l.serving.Go)
}

func (l *Link) deliver(answer *packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w, ok := l.waiting[answer.id]; ok {
		delete(l.waiting, answer.id)
		w.answers <- answer
		w.waker.Wake()
	} else {
		answer.release()
	}
}

func (l *Link) start(call header, run work, spawn func(func())) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, repeated := l.running[call.id]; repeated || len(l.running) >= l.maxCalls {
		return errors.New("the peer has too many calls in flight")
	}
	ctx, cancel := callContext(call.timeout)
	l.running[call.id] = cancel
	spawn(func() {
		defer cancel()
		result, err := run(ctx)
		l.answer(call.id, result, err)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, call.id)
	})
	return nil
}

func (l *Link) answer(id uint64, result proto.Message, err error) {
	if err == nil {
		// If the result cannot be sent, the caller gets that error instead.
		if err = l.socket.send(header{kind: kindResult, id: id}, result); err == nil {
			return
		}
	}
	_ = l.socket.send(header{kind: kindError, id: id}, wire.AsError(err))
}
