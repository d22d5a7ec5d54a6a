// Package wsconn carries EIP over a WebSocket. The daemon dials and the Host
// accepts, but it is still the Host that makes the calls:
//
//	conn, err := wsconn.Accept(w, r, limits)
//	device, err := client.Connect(ctx, conn, client.Options{})
package wsconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"a13n-sandbox/proto/wire"
)

// closePatience is how long Close waits for the peer to agree.
const closePatience = time.Second

var (
	// ErrLost means that the connection was cut, or closed at this end.
	ErrLost = errors.New("the connection was lost")
	// ErrProtocol means that the peer broke the rules of WebSocket or of the carrier.
	ErrProtocol = errors.New("WebSocket protocol violation")
)

// A Conn is a wire.MessageConn on which a text message is an envelope and a
// binary one a data frame.
type Conn struct {
	socket   *websocket.Conn
	link     *link
	limits   wire.MessageLimits
	farewell websocket.StatusCode
}

func newConn(socket *websocket.Conn, l *link, limits wire.MessageLimits, farewell websocket.StatusCode) *Conn {
	socket.SetReadLimit(-1) // ours differs by kind
	return &Conn{socket: socket, link: l, limits: limits, farewell: farewell}
}

// ReadMessage implements wire.MessageConn. Its error is io.EOF after the peer's
// close frame, and otherwise wraps ErrLost or ErrProtocol.
func (c *Conn) ReadMessage() (wire.MessageKind, *wire.Buffer, error) {
	opcode, reader, err := c.socket.Reader(context.Background())
	if err != nil {
		return 0, nil, c.classify(err)
	}
	kind, limit := wire.ControlMessage, c.limits.ControlBytes
	if opcode == websocket.MessageBinary {
		kind, limit = wire.DataMessage, c.limits.DataBytes
	}
	message, err := readAtMost(reader, limit)
	if err == nil && kind == wire.ControlMessage && !utf8.Valid(message.Bytes) {
		err = errors.New("a text message is not UTF-8")
	}
	if err != nil {
		message.Release()
		return 0, nil, c.classify(err)
	}
	return kind, message, nil
}

// readAtMost returns a buffer also when it fails.
func readAtMost(r io.Reader, limit uint64) (*wire.Buffer, error) {
	const firstBytes, growth = 4 << 10, 8
	message := wire.NewBuffer(firstBytes)
	for size := 0; ; {
		if size == len(message.Bytes) {
			larger := wire.NewBuffer(int(min(growth*uint64(size)-1, limit)) + 1)
			copy(larger.Bytes, message.Bytes)
			message.Release()
			message = larger
		}
		n, err := r.Read(message.Bytes[size:])
		switch size += n; {
		case uint64(size) > limit:
			return message, fmt.Errorf("a message exceeds the limit of %d bytes", limit)
		case errors.Is(err, io.EOF):
			message.Bytes = message.Bytes[:size]
			return message, nil
		case err != nil:
			return message, err
		}
	}
}

func (c *Conn) classify(err error) error {
	switch lost := c.link.failure(); {
	case websocket.CloseStatus(err) != -1:
		return io.EOF
	case lost != nil:
		return lost
	case errors.Is(err, net.ErrClosed), errors.Is(err, context.DeadlineExceeded):
		return ErrLost
	default:
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
}

// WriteMessage implements wire.MessageConn.
func (c *Conn) WriteMessage(kind wire.MessageKind, head, payload []byte) error {
	opcode := websocket.MessageText
	if kind == wire.DataMessage {
		opcode = websocket.MessageBinary
	}
	if len(payload) > 0 {
		joined := wire.NewBuffer(len(head) + len(payload))
		defer joined.Release()
		copy(joined.Bytes[copy(joined.Bytes, head):], payload)
		head = joined.Bytes
	}
	return c.link.batch(func() error { return c.socket.Write(context.Background(), opcode, head) })
}

// Ping fails if the peer shows no sign of life before ctx ends. Any bytes count
// as one, since on a slow link the pong waits behind data. It needs a concurrent ReadMessage.
func (c *Conn) Ping(ctx context.Context) error {
	before := c.link.reads.Load()
	if err := c.socket.Ping(ctx); err != nil && c.link.reads.Load() == before {
		return err
	}
	return nil
}

// Close says goodbye, waits a moment for the answer, and ends any blocked read or write.
func (c *Conn) Close() error {
	defer time.AfterFunc(closePatience, c.Abort).Stop()
	_ = c.socket.Close(c.farewell, "") // the peer may have left first
	return nil
}

// Abort cuts the connection at once, as a network fault would. Close is still needed.
func (c *Conn) Abort() { _ = c.link.Close() }
