// Package framed serves EIP over a carrier of whole messages, on which calls and
// binary transfers share one connection: stdio, or a WebSocket.
package framed

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/handoff"
)

// maxUnsent bounds the answers that are being worked on or wait for a Host that
// does not read. Only past it does the read loop wait too.
const maxUnsent = 4096

// ErrHandshake means that the Host's first call failed. It has been told why.
var ErrHandshake = errors.New("the Host's first call was not a successful initialize")

// A Server serves one connection.
type Server struct {
	conn       wire.MessageConn
	connection *daemon.Connection
	frameBytes uint64

	unsent  chan struct{}
	senders handoff.Runner
	// unanswered counts the calls that were read, and whose answers have not been written.
	unanswered atomic.Int64
	// broken is closed by the first write that fails, which sets writeErr.
	broken   chan struct{}
	writeErr error
	// A chunk locks chunking before writing, so that at most one chunk is ever queued ahead of an answer.
	chunking, writing sync.Mutex

	mu      sync.Mutex
	streams map[streamKey]*stream
	reset   recentKeys // of the transfers whose RESET has been sent
}

// NewServer returns a Server for device on conn, at whose other end is principal.
func NewServer(device *daemon.Device, conn wire.MessageConn, principal audit.Principal) *Server {
	return &Server{
		conn:       conn,
		connection: device.Connect(principal),
		frameBytes: device.MessageLimits().DataBytes,
		unsent:     make(chan struct{}, maxUnsent),
		broken:     make(chan struct{}),
		streams:    map[streamKey]*stream{},
	}
}

// Serve reads until the Host leaves, which is no error, or breaks the framing.
// It then detaches the Host's Sessions. To stop it, close the connection.
func (s *Server) Serve() error {
	defer s.connection.Close()
	for {
		kind, message, err := s.conn.ReadMessage()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case kind == wire.ControlMessage:
			err = s.takeCall(message)
		default:
			err = s.takeFrame(message)
		}
		if err != nil {
			return err
		}
	}
}

// Initialized reports whether the Host's handshake has succeeded.
func (s *Server) Initialized() bool { return s.connection.Initialized() }

// Broken is closed when the Host can no longer be written to. Err then says why.
func (s *Server) Broken() <-chan struct{} { return s.broken }

// Err is valid after Broken.
func (s *Server) Err() error { return s.writeErr }

// Wait returns when every call that Serve read has run, and its answer is sent or
// cannot be. Call it after Serve.
func (s *Server) Wait() { s.senders.Close() }

// Undelivered tells of the answers that the Host has not been sent, and why. It is nil if there are none.
func (s *Server) Undelivered() error {
	count := s.unanswered.Load()
	if count == 0 {
		return nil
	}
	select {
	case <-s.broken:
		return daemon.Undelivered(count, s.writeErr)
	default:
		return daemon.Undelivered(count, daemon.ErrDrainTimeout)
	}
}

func (s *Server) takeCall(request *wire.Buffer) error {
	call := s.connection.AdmitJSON(request.Bytes, false)
	request.Release()
	s.unanswered.Add(1)
	s.send(func() { s.answer(call) })
	if !s.connection.Initialized() {
		return ErrHandshake
	}
	return nil
}

// send runs something that writes, off the read loop.
func (s *Server) send(write func()) {
	s.unsent <- struct{}{}
	s.senders.Go(func() {
		defer func() { <-s.unsent }()
		write()
	})
}

func (s *Server) answer(call *daemon.Call) {
	response := call.RunJSON()
	defer response.Release()
	s.writing.Lock()
	defer s.writing.Unlock()
	call.Release()
	s.write(func() error { return s.conn.WriteMessage(wire.ControlMessage, response.Bytes, nil) })
	if s.writeErr == nil {
		s.unanswered.Add(-1)
	}
}

// writeFrame takes any frame but a chunk.
func (s *Server) writeFrame(frame wire.Frame) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.write(func() error { return s.conn.WriteMessage(wire.DataMessage, headerOf(frame), nil) })
}

func (s *Server) writeChunk(frame wire.Frame, chunk wire.Chunk) {
	frame.Payload = chunk.Bytes
	s.chunking.Lock()
	defer s.chunking.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	s.write(func() error { return wire.WriteChunk(s.conn, headerOf(frame), chunk) })
}

func headerOf(frame wire.Frame) []byte { return frame.AppendHeader(make([]byte, 0, frame.Overhead())) }

// write needs the writing lock. After one failure nothing more is sent: part of a message may have been.
func (s *Server) write(message func() error) {
	if s.writeErr != nil {
		return
	}
	if err := message(); err != nil {
		s.writeErr = fmt.Errorf("cannot write to the Host: %w", err)
		close(s.broken)
	}
}
