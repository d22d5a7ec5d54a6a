package wsconn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/coder/websocket"

	"a13n-sandbox/proto/wire"
)

// subprotocol is the same in every version of EIP.
const subprotocol = "eip.v1"

// A StatusError is the HTTP status with which a Host refused to upgrade.
type StatusError int

func (e StatusError) Error() string {
	return fmt.Sprintf("the Host answered %d %s", int(e), http.StatusText(int(e)))
}

// Dial connects to a Host as a daemon does, and follows no redirect. ctx bounds
// only the handshake. The error is a StatusError, wraps ErrProtocol, or is the transport's.
func Dial(ctx context.Context, transport http.RoundTripper, address, token string, limits wire.MessageLimits) (*Conn, error) {
	upgrade := &upgrader{RoundTripper: transport}
	socket, response, err := websocket.Dial(ctx, address, &websocket.DialOptions{ //nolint:bodyclose // the library does
		HTTPClient: &http.Client{
			Transport:     upgrade,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		HTTPHeader:   http.Header{"Authorization": {"Bearer " + token}},
		Subprotocols: []string{subprotocol},
	})
	switch failed, inTransport := errors.AsType[*url.Error](err); {
	case inTransport:
		return nil, failed.Err
	case response == nil:
		return nil, err
	case response.StatusCode != http.StatusSwitchingProtocols:
		return nil, StatusError(response.StatusCode)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
	case socket.Subprotocol() != subprotocol:
		_ = socket.CloseNow()
		return nil, fmt.Errorf("%w: the Host did not select the subprotocol %s", ErrProtocol, subprotocol)
	}
	return newConn(socket, upgrade.link, limits, websocket.StatusNoStatusRcvd), nil
}

// An upgrader puts a link under the WebSocket that it dials.
type upgrader struct {
	http.RoundTripper
	link *link
}

func (u *upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := u.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if stream, ok := response.Body.(io.ReadWriteCloser); ok {
		u.link = newLink(stream)
		response.Body = u.link
	}
	return response, nil
}

// Accept takes the connection of a daemon whose Authorization header the caller
// has checked. When it fails it has answered the request.
func Accept(w http.ResponseWriter, r *http.Request, limits wire.MessageLimits) (*Conn, error) {
	hijack := &hijacker{ResponseWriter: w}
	socket, err := websocket.Accept(hijack, r, &websocket.AcceptOptions{Subprotocols: []string{subprotocol}})
	if err != nil {
		return nil, err
	}
	if socket.Subprotocol() != subprotocol {
		_ = socket.CloseNow()
		return nil, fmt.Errorf("%w: the daemon did not offer the subprotocol %s", ErrProtocol, subprotocol)
	}
	return newConn(socket, hijack.link, limits, websocket.StatusNormalClosure), nil
}

// A hijacker puts a link under the WebSocket that it accepts.
type hijacker struct {
	http.ResponseWriter
	link *link
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	h.link = newLink(struct {
		io.Reader
		io.WriteCloser
	}{io.MultiReader(bytes.NewReader(early), conn), conn})
	return linkedConn{conn, h.link}, bufio.NewReadWriter(bufio.NewReader(h.link), bufio.NewWriter(h.link)), nil
}

// A linkedConn exists because the library reads from the connection, not from its buffer.
type linkedConn struct {
	net.Conn
	link *link
}

func (c linkedConn) Read(p []byte) (int, error) { return c.link.Read(p) }
