package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// idleConnections lets a burst of calls find their connections again.
	idleConnections = 32
	// idlePatience is half of the 10 s after which a daemon closes a connection that has had no request, as one does
	// whose call found another free first. A request that crosses that close is lost.
	idlePatience    = 5 * time.Second
	httpBufferBytes = 64 << 10
	// downloadBufferBytes empties a socket in few reads, each of which wakes the sender.
	downloadBufferBytes = 1 << 20
)

// overHTTP is the transport that makes a request of each call and transfer.
// It uses no http.Client, and so has nothing that could follow a redirect.
type overHTTP struct {
	origin, token string
	connections   *http.Transport

	// alive ends at close.
	alive context.Context
	end   context.CancelFunc
}

func newHTTP(address *url.URL, endpoint Endpoint) *overHTTP {
	h := &overHTTP{origin: address.Scheme + "://" + address.Host, token: endpoint.Token}
	h.alive, h.end = context.WithCancel(context.Background())
	h.connections = &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectPatience}).DialContext,
		TLSClientConfig:     endpoint.TLS.Clone(),
		TLSHandshakeTimeout: connectPatience,
		DisableCompression:  true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idlePatience,
		WriteBufferSize:     httpBufferBytes,
	}
	if endpoint.Dialer != nil {
		h.connections.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return endpoint.Dialer(ctx) }
	} else if usesTLS(address) {
		h.connections.Proxy = http.ProxyFromEnvironment
	}
	return h
}

func (h *overHTTP) close() error {
	h.end()
	h.connections.CloseIdleConnections()
	return nil
}

// An exchange is one request, and what to do with its answer.
type exchange struct {
	method, path string
	header       http.Header
	body         io.Reader
	// success is the one status that is no refusal.
	success int
	// answer takes the response's body.
	answer io.Writer
	// bufferBytes is the most of it to read at once, if not httpBufferBytes.
	bufferBytes int
}

func (h *overHTTP) do(ctx context.Context, to route, x exchange) error {
	if h.alive.Err() != nil {
		return ErrDisconnected
	}
	wanted, abandon := context.WithCancel(ctx)
	defer abandon()
	defer context.AfterFunc(h.alive, abandon)()
	request, err := http.NewRequestWithContext(wanted, x.method, h.origin+x.path, x.body)
	if err != nil {
		return err
	}
	request.Header = x.header
	if h.token != "" {
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	if to.dialect.Extensions {
		request.Header.Set("EIP-Extensions", "true")
	}
	response, err := h.connections.RoundTrip(request)
	if err != nil {
		return h.lost(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != x.success {
		return h.refusal(response)
	}
	chunk := wire.NewBuffer(cmp.Or(x.bufferBytes, httpBufferBytes))
	defer chunk.Release()
	for {
		n, err := response.Body.Read(chunk.Bytes)
		if n > 0 {
			if _, err := x.answer.Write(chunk.Bytes[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return h.lost(ctx, err)
		}
	}
}

func (h *overHTTP) lost(ctx context.Context, cause error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case h.alive.Err() != nil:
		return ErrDisconnected
	default:
		return errConnection(cause)
	}
}

func (h *overHTTP) refusal(response *http.Response) error {
	switch status := response.StatusCode; status {
	case http.StatusUnauthorized:
		return errUnauthorized(h.token)
	case http.StatusTooManyRequests:
		return wire.Errorf(eipv1.ErrorType_BUSY, "the daemon has no room for another request")
	case http.StatusConflict:
		return wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "the transfer has been reset, or its Session has ended")
	case http.StatusRequestEntityTooLarge:
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "the daemon takes no more bytes: they exceed one of its limits")
	case http.StatusRequestTimeout:
		return wire.Errorf(eipv1.ErrorType_TIMEOUT, "the daemon gave up waiting for more bytes")
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %s answered %d %s", ErrDisconnected, h.origin, status, http.StatusText(status))
	default:
		if target, err := response.Location(); err == nil {
			return fmt.Errorf("%s redirects to %q: no redirect is followed, so give the daemon's own URL", h.origin, target.Scheme+"://"+target.Host)
		}
		if status == http.StatusInternalServerError && response.Request.URL.Path == transferPath {
			return wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "the daemon could not read or write the file")
		}
		return fmt.Errorf("%s answered %d %s: check the URL's scheme and port", h.origin, status, http.StatusText(status))
	}
}

func (h *overHTTP) call(ctx context.Context, to route, params, result proto.Message) error {
	id := wire.NumberID(1) // nothing else shares the request
	// Not a pooled buffer, since net/http may still read it after the answer.
	text, err := appendRequest(nil, to, id, params)
	if err != nil {
		return err
	}
	answer := &cappedBuffer{Buffer: wire.NewBuffer(0), limit: max(maxMessageBytes, to.limits.GetMaxResponseBytes())}
	defer answer.Release()
	err = h.do(ctx, to, exchange{
		method: http.MethodPost, path: "/eip/control", header: http.Header{"Content-Type": {"application/json"}},
		body: bytes.NewReader(text), success: http.StatusOK, answer: answer,
	})
	if err != nil {
		return err
	}
	response, err := wire.ParseResponse(answer.Bytes, wire.Newest)
	if err != nil {
		return fmt.Errorf("%s does not speak EIP: %w", h.origin, err)
	}
	if response.Error == nil && (response.ID != id || response.Session != to.session) {
		return errors.New("the daemon answered another call")
	}
	return decodeResponse(response, to, params, result)
}

type cappedBuffer struct {
	*wire.Buffer
	limit uint64
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if uint64(len(b.Bytes)+len(p)) > b.limit {
		return 0, fmt.Errorf("the daemon's answer exceeds %d bytes", b.limit)
	}
	b.Bytes = append(b.Bytes, p...)
	return len(p), nil
}

const transferPath = "/eip/transfer"

func transferExchange(to route, handle, direction string) exchange {
	header := http.Header{"Content-Type": {"application/octet-stream"}}
	header.Set("EIP-Session", to.session)
	header.Set("EIP-Transfer-Handle", handle)
	header.Set("EIP-Transfer-Direction", direction)
	return exchange{method: http.MethodPost, path: transferPath, header: header, success: http.StatusNoContent, answer: io.Discard}
}

func (h *overHTTP) download(ctx context.Context, to route, handle string, w io.Writer) error {
	x := transferExchange(to, handle, "read")
	x.success, x.answer, x.bufferBytes = http.StatusOK, w, downloadBufferBytes
	return h.resetAfter(ctx, to, handle, "read", h.do(ctx, to, x))
}

func (h *overHTTP) upload(ctx context.Context, to route, handle string, r io.Reader) error {
	source := &loan{r: r}
	x := transferExchange(to, handle, "write")
	x.body = source
	err := h.do(ctx, to, x)
	if readErr := source.recall(); readErr != nil {
		err = readErr
	}
	return h.resetAfter(ctx, to, handle, "write", err)
}

// resetAfter frees the slot of a transfer that failed.
func (h *overHTTP) resetAfter(ctx context.Context, to route, handle, direction string, failure error) error {
	if failure == nil {
		return nil
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	x := transferExchange(to, handle, direction)
	x.method = http.MethodDelete
	// Hanging up is the daemon's only way to fail a body that has begun, so this may know more.
	if err := h.do(ctx, to, x); errors.Is(failure, ErrDisconnected) && wire.TypeOf(err) == eipv1.ErrorType_INVALID_HANDLE {
		return err
	}
	return failure
}

// A loan lends a reader to net/http, which may go on reading after it has returned.
type loan struct {
	mu  sync.Mutex
	r   io.Reader // nil once recalled
	err error
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.r == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.r.Read(p)
	if !errors.Is(err, io.EOF) {
		l.err = err
	}
	return n, err
}

// recall waits for a Read under way, and returns the reader's own failure.
func (l *loan) recall() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.r = nil
	return l.err
}
