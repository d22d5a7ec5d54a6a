// Package http serves EIP to Hosts that dial in over HTTP/1.1.
package http

import (
	"context"
	"errors"
	stdlog "log"
	"net"
	nethttp "net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/carrier/listen"
)

const (
	controlPath  = "/eip/control"
	transferPath = "/eip/transfer"
	metricsPath  = "/metrics"

	sessionHeader    = "Eip-Session"
	handleHeader     = "Eip-Transfer-Handle"
	directionHeader  = "Eip-Transfer-Direction"
	extensionsHeader = "Eip-Extensions"
)

const (
	// maxRequests bounds the requests in flight, streams included.
	// It is above the Device's default limits, so that a Host meets those, and their clearer errors, first.
	maxRequests = 4096
	// maxHeaderBytes has room for the longest token and a proxy's own headers.
	maxHeaderBytes = 32 << 10
	// idleTimeout is longer than that of common clients' pools, so that they never reuse a connection while it is being closed.
	idleTimeout = 2 * time.Minute
	// flushPatience is how long the last answers wait for Hosts that may have stopped reading.
	flushPatience = time.Second
)

// A Carrier listens as its Options say.
type Carrier struct {
	listen.Options
}

// Serve implements carrier.Carrier.
func (c Carrier) Serve(ctx context.Context, device *daemon.Device, log *zap.Logger) error {
	listener, err := listen.TCP(c.Options, "http/1.1", log)
	if err != nil {
		return errors.Join(err, device.Close())
	}
	connection := device.ShareJSON(listener.Principal("http"))
	defer connection.Close()
	h := &handler{
		listener:     listener,
		connection:   connection,
		metrics:      connection.MetricsHandler(),
		requestBytes: int64(min(device.MessageLimits().ControlBytes, 1<<40)),
		pace:         pace{grace: 30 * time.Second, bytesPerSecond: 64 << 10},
	}
	server := newServer(h, log)
	device.MarkServing()
	listen.WarnIfExposed(log, device.SessionOptions(), c.CredentialFile, c.TLSKeyFile)
	log.Info("listening", zap.Stringer("address", listener.Addr()))

	return listen.Run(ctx, func() error { return server.Serve(listener) }, func() error {
		err := device.Close()
		flush, cancel := context.WithTimeout(context.Background(), flushPatience)
		defer cancel()
		if server.Shutdown(flush) != nil {
			if answers := h.unanswered.Load(); answers > 0 {
				err = errors.Join(err, daemon.Undelivered(answers, daemon.ErrDrainTimeout))
			}
			_ = server.Close()
		}
		return err
	})
}

// newServer sets no timeout on a whole request or response: a call may rightly take a day.
func newServer(h *handler, log *zap.Logger) *nethttp.Server {
	var protocols nethttp.Protocols
	protocols.SetHTTP1(true)
	return &nethttp.Server{
		Handler:                      h,
		Protocols:                    &protocols,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            h.pace.grace,
		IdleTimeout:                  idleTimeout,
		ErrorLog:                     stdlog.New(serverLog{log}, "", 0),
	}
}

// serverLog receives net/http's error log. Errors that any peer can cause at will are logged at debug level.
type serverLog struct{ *zap.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: TLS handshake error") {
		l.Debug(text)
	} else {
		l.Warn(text)
	}
	return len(line), nil
}

type handler struct {
	listener     *listen.Listener
	connection   *daemon.Connection
	metrics      nethttp.Handler // nil without monitoring
	requestBytes int64
	pace         pace

	requests   atomic.Int64 // in flight
	unanswered atomic.Int64 // admitted calls whose answers have not been written
	buffered   atomic.Int64 // bytes of the large bodies that are still arriving
}

// served is what a step returns in place of a status when it has nothing to refuse.
const served = 0

func (h *handler) ServeHTTP(w nethttp.ResponseWriter, r *nethttp.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if status := h.route(w, r); status != served {
		// Some of the body may be unread, and is not worth a long wait.
		w.Header().Set("Connection", "close")
		_ = nethttp.NewResponseController(w).SetReadDeadline(time.Now().Add(flushPatience))
		w.WriteHeader(status)
	}
}

// route makes EIP's checks, in EIP's order.
func (h *handler) route(w nethttp.ResponseWriter, r *nethttp.Request) int {
	path := r.URL.EscapedPath()
	wantsMetrics := r.Method == nethttp.MethodGet && path == metricsPath
	switch {
	case r.Method != nethttp.MethodPost && !wantsMetrics && (r.Method != nethttp.MethodDelete || path != transferPath):
		return nethttp.StatusMethodNotAllowed
	case r.URL.RawQuery != "" || r.URL.ForceQuery:
		return nethttp.StatusBadRequest
	}
	switch err := h.authenticate(w, r); {
	case errors.Is(err, listen.ErrFull):
		return nethttp.StatusTooManyRequests
	case err != nil:
		return nethttp.StatusUnauthorized
	case has(r, "Cookie") || has(r, "Content-Encoding"):
		return nethttp.StatusBadRequest
	case path != controlPath && path != transferPath && (!wantsMetrics || h.metrics == nil):
		return nethttp.StatusNotFound
	}

	defer h.requests.Add(-1)
	switch {
	case h.requests.Add(1) > maxRequests:
		return nethttp.StatusTooManyRequests
	case path == controlPath:
		return h.control(w, r)
	case path == transferPath:
		return h.transfer(w, r)
	default:
		_ = nethttp.NewResponseController(w).SetWriteDeadline(h.pace.deadline(time.Now(), 0))
		h.metrics.ServeHTTP(w, r)
		return served
	}
}

// authenticate gives its reason in a header, as a rejection has no body.
func (h *handler) authenticate(w nethttp.ResponseWriter, r *nethttp.Request) error {
	local, _ := r.Context().Value(nethttp.LocalAddrContextKey).(net.Addr)
	err := h.listener.Authenticate(local, r.Header["Authorization"])
	if errors.Is(err, listen.ErrWrongToken) {
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", error_description="`+err.Error()+`"`)
	} else if errors.Is(err, listen.ErrNoToken) {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return err
}

// has takes a header's canonical name.
func has(r *nethttp.Request, name string) bool { return len(r.Header[name]) > 0 }

// only returns a header's value, or "" unless it has exactly one.
func only(r *nethttp.Request, name string) string {
	if values := r.Header[name]; len(values) == 1 {
		return values[0]
	}
	return ""
}
