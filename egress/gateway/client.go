package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"a13n-sandbox/egress/internal/inspect"
	"a13n-sandbox/egress/internal/intercept"
	"a13n-sandbox/egress/internal/policy"
)

const (
	// maxOpening bounds a TLS hello or the head of a request.
	maxOpening = 64 << 10
	// How long a client is given to speak first, on a web port and elsewhere.
	webPatience   = 2 * time.Second
	otherPatience = 250 * time.Millisecond
	// lingerTime is how long a connection that is over may take to wind down.
	lingerTime = 2 * time.Second
	// accessDenied is a TLS record: the fatal alert of that name.
	accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
)

// A client is a command's TCP connection, whose next bytes can be looked at.
type client struct {
	*net.TCPConn
	reader      *bufio.Reader
	destination netip.AddrPort
}

func newClient(conn *net.TCPConn) *client {
	// With no linger, the kernel resets the connection if this process dies. A clean end would make a truncated download look complete.
	_ = conn.SetLinger(0)
	// A transparent socket's own address is the one that was dialled.
	local, _ := conn.LocalAddr().(*net.TCPAddr)
	return &client{conn, bufio.NewReaderSize(conn, maxOpening), local.AddrPort()}
}

func (c *client) Read(p []byte) (int, error) { return c.reader.Read(p) }

func isWeb(port uint16) bool { return port == httpPort || port == policy.HTTPSPort }

// speaksTLS reports whether r is at a TLS handshake. On the HTTPS port any TLS record counts. Elsewhere that could be another protocol.
func speaksTLS(r *bufio.Reader, port uint16) bool {
	return port == policy.HTTPSPort && inspect.MayBeTLS(r) || inspect.IsTLS(r)
}

// speaks waits briefly, and reports whether c has sent anything.
func (c *client) speaks() bool {
	patience := otherPatience
	if isWeb(c.destination.Port()) {
		patience = webPatience
	}
	_ = c.SetReadDeadline(time.Now().Add(patience))
	_, err := c.reader.Peek(1)
	_ = c.SetReadDeadline(time.Time{})
	return err == nil
}

// reset ends the connection with an error at the command's end.
func (c *client) reset() {
	_ = c.SetLinger(0)
	c.TCPConn.Close()
}

// Close ends the connection cleanly.
func (c *client) Close() error {
	_ = c.SetLinger(-1)
	return c.TCPConn.Close()
}

// refuse tells c why it is refused, by a TLS alert or an HTTP response, or else resets it.
func (c *client) refuse(target policy.Target, cause error) {
	var farewell string
	if c.speaks() {
		_ = c.SetDeadline(time.Now().Add(lingerTime))
		status, body := intercept.Explain(target, cause)
		if speaksTLS(c.reader, target.Port) {
			if status == http.StatusForbidden {
				farewell = accessDenied
			}
		} else if request, _ := inspect.PeekRequest(c.reader); request != nil {
			farewell = fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
				status, http.StatusText(status), len(body)+1, body)
		}
	}
	if farewell == "" {
		c.reset()
		return
	}
	_, _ = io.WriteString(c, farewell)
	// Read the rest first: closing with unread bytes would reset the connection, and the client would lose the reason.
	_ = c.CloseWrite()
	_, _ = io.Copy(io.Discard, c.reader)
}
