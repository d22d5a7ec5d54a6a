// Package inspect reads what a client sends first, and leaves it to be passed on.
package inspect

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
)

// The first bytes of TLS records.
const (
	lowestRecord    = 0x14
	handshakeRecord = 0x16
	highestRecord   = 0x18
)

// IsTLS reports whether r is at a TLS handshake. It waits for the first byte.
func IsTLS(r *bufio.Reader) bool {
	first, _ := r.Peek(1)
	if len(first) == 0 || first[0] != handshakeRecord {
		return false
	}
	start, _ := r.Peek(2)
	return len(start) == 2 && start[1] <= 3 // the major version
}

// MayBeTLS reports whether r is at anything like a TLS record. Servers skip some
// records before a hello, but other protocols may start with the same byte.
func MayBeTLS(r *bufio.Reader) bool {
	first, _ := r.Peek(1)
	return len(first) == 1 && lowestRecord <= first[0] && first[0] <= highestRecord
}

// ServerName returns the name, if any, in the TLS hello at which r stands. It
// consumes nothing, so the hello must fit r's buffer.
func ServerName(r *bufio.Reader) (string, error) {
	var hello *tls.ClientHelloInfo
	err := tls.Server(&peekConn{r: r}, &tls.Config{
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = info
			return nil, errors.ErrUnsupported // stops the handshake once the hello is read
		},
	}).Handshake()
	if hello == nil {
		return "", err
	}
	return hello.ServerName, nil
}

// A peekConn lends a reader's bytes to crypto/tls, and drops its replies.
type peekConn struct {
	net.Conn
	r      *bufio.Reader
	offset int
}

func (c *peekConn) Read(p []byte) (int, error) {
	if _, err := c.r.Peek(c.offset + 1); err != nil {
		return 0, err
	}
	buffered, _ := c.r.Peek(c.r.Buffered())
	n := copy(p, buffered[c.offset:])
	c.offset += n
	return n, nil
}

func (c *peekConn) Write(p []byte) (int, error) { return len(p), nil }
