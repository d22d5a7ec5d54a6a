package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/proto/wire"
)

// A Conn is a framed carrier, such as a pair of pipes or a WebSocket.
// Close must make a blocked ReadMessage or WriteMessage return.
type Conn interface {
	wire.MessageConn
	io.Closer
}

// framed is the transport over a Conn. Callers write and decode their own
// messages, so a call costs one hand-off: from the goroutine that reads.
type framed struct {
	conn      Conn
	closeConn func() error
	// writing is held for each message. It is a channel so that waiting for it can be given up.
	writing chan struct{}
	reading sync.WaitGroup

	// alive ends with the connection, and its cause says why.
	alive context.Context
	end   context.CancelCauseFunc

	pending struct {
		sync.Mutex
		lastID    int64
		calls     map[wire.ID]pendingCall
		transfers map[transferID]chan<- heldFrame
	}
}

type pendingCall struct {
	session string
	answer  chan<- heldResponse
}

// A heldResponse is a response with the buffer that it points into.
type heldResponse struct {
	wire.Response
	*wire.Buffer
}

func newFramed(conn Conn) *framed {
	f := &framed{conn: conn, closeConn: sync.OnceValue(conn.Close), writing: make(chan struct{}, 1)}
	f.alive, f.end = context.WithCancelCause(context.Background())
	f.pending.calls = map[wire.ID]pendingCall{}
	f.pending.transfers = map[transferID]chan<- heldFrame{}
	f.reading.Go(f.read)
	return f
}

func (f *framed) close() error {
	f.end(ErrDisconnected)
	// Let a write under way finish: a daemon whose input ends in the middle of a message exits with an error.
	select {
	case f.writing <- struct{}{}:
		<-f.writing
	case <-time.After(grace):
	}
	err := f.closeConn()
	f.reading.Wait()
	return err
}

// fail ends the connection. Whatever closing it reports is kept for close.
func (f *framed) fail(cause error) {
	f.end(disconnected(cause))
	_ = f.closeConn()
}

func (f *framed) read() {
	for {
		kind, message, err := f.conn.ReadMessage()
		switch {
		case err != nil:
		case kind == wire.DataMessage:
			err = f.deliverFrame(message)
		default:
			err = f.deliverResponse(message)
		}
		if err != nil {
			f.fail(err)
			return
		}
	}
}

func (f *framed) deliverResponse(message *wire.Buffer) error {
	// An error of any dialect is one of the newest, too.
	response, err := wire.ParseResponse(message.Bytes, wire.Newest)
	if err != nil {
		return fmt.Errorf("it sent something other than a response: %w", err)
	}
	if response.ID == "" && response.Error != nil {
		// Not wrapped: it is the answer to one call, and nobody knows which.
		return errors.New("it could not read a request: " + response.Error.Error())
	}
	call, awaited := f.takeCall(response.ID)
	switch {
	case !awaited:
		message.Release()
	case response.Session != call.session:
		return errors.New("it answered for another Session")
	default:
		call.answer <- heldResponse{response, message}
	}
	return nil
}

func (f *framed) addCall(call pendingCall) wire.ID {
	f.pending.Lock()
	defer f.pending.Unlock()
	f.pending.lastID++
	id := wire.NumberID(f.pending.lastID)
	f.pending.calls[id] = call
	return id
}

func (f *framed) takeCall(id wire.ID) (pendingCall, bool) {
	f.pending.Lock()
	defer f.pending.Unlock()
	call, ok := f.pending.calls[id]
	delete(f.pending.calls, id)
	return call, ok
}

func (f *framed) call(ctx context.Context, to route, params, result proto.Message) error {
	answer := make(chan heldResponse, 1)
	id := f.addCall(pendingCall{to.session, answer})
	defer f.takeCall(id)
	if err := f.writeRequest(ctx, to, id, params); err != nil {
		return err
	}
	response, err := receive(ctx, f, answer)
	if err != nil {
		return err
	}
	defer response.Release()
	return decodeResponse(response.Response, to, params, result)
}

// receive waits for what the reading goroutine delivers to inbox.
func receive[T heldResponse | heldFrame](ctx context.Context, f *framed, inbox <-chan T) (T, error) {
	select {
	case item := <-inbox:
		return item, nil
	case <-ctx.Done():
		return *new(T), ctx.Err()
	case <-f.alive.Done():
		if len(inbox) > 0 {
			return <-inbox, nil
		}
		return *new(T), context.Cause(f.alive)
	}
}

func (f *framed) writeRequest(ctx context.Context, to route, id wire.ID, params proto.Message) error {
	text := wire.NewBuffer(0)
	defer text.Release()
	var err error
	if text.Bytes, err = appendRequest(text.Bytes, to, id, params); err != nil {
		return err
	}
	return f.write(ctx, func() error { return f.conn.WriteMessage(wire.ControlMessage, text.Bytes, nil) })
}

func (f *framed) write(ctx context.Context, message func() error) error {
	select {
	case f.writing <- struct{}{}:
		defer func() { <-f.writing }()
	case <-ctx.Done():
		return ctx.Err()
	case <-f.alive.Done():
	}
	if f.alive.Err() != nil {
		return context.Cause(f.alive)
	}
	if ctx.Done() != nil {
		defer f.failIfStuck(ctx)()
	}
	err := message()
	if err == nil {
		return nil
	}
	// The reading side is about to learn the cause, which says more than "broken pipe".
	select {
	case <-f.alive.Done():
	case <-time.After(grace):
		f.fail(err)
	}
	return context.Cause(f.alive)
}

// failIfStuck ends the connection if a write outlasts ctx by the grace period:
// half a message cannot be taken back.
func (f *framed) failIfStuck(ctx context.Context) (finished func()) {
	written := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-written:
		case <-time.After(grace):
			f.fail(errors.New("it stopped reading"))
		}
	})
	return func() {
		stop()
		close(written)
	}
}
