// Package health tells an orchestrator whether the daemon is serving.
// It asks for no credential, so it reveals nothing else, and bounds its peers in number and in time.
package health

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	maxPeers       = 64
	maxHeaderBytes = 8 << 10
	peerTimeout    = 5 * time.Second
)

// Start serves health checks at bind, a numeric address and port. They fail
// unless serving reports true. Close hangs up on every peer, and
// returns once the port is free.
func Start(bind string, serving func() bool, log *zap.Logger) (io.Closer, error) {
	return start(bind, serving, log, peerTimeout)
}

func start(bind string, serving func() bool, log *zap.Logger, timeout time.Duration) (io.Closer, error) {
	address, err := netip.ParseAddrPort(bind)
	if err != nil {
		return nil, fmt.Errorf("health.bind must be a numeric IP:PORT, and %q is not", bind)
	}
	network := "tcp"
	if address.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would open IPv6 as well
	}
	listener, err := net.Listen(network, address.String())
	if err != nil {
		return nil, fmt.Errorf("cannot serve health checks: %w", err)
	}
	s := &server{}
	s.http = &http.Server{
		Handler:                      http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(w, r, serving()) }),
		DisableGeneralOptionsHandler: true,
		ReadTimeout:                  timeout,
		WriteTimeout:                 timeout,
		MaxHeaderBytes:               maxHeaderBytes,
		ConnState:                    s.track,
		ErrorLog:                     zap.NewStdLog(log),
	}
	s.http.SetKeepAlivesEnabled(false)
	s.serving.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("health listener failed", zap.Error(err))
		}
	})
	log.Info("health listening", zap.Stringer("address", listener.Addr()))
	return s, nil
}

type server struct {
	http    *http.Server
	serving sync.WaitGroup // the listener and every connection

	mu    sync.Mutex
	peers []net.Conn // oldest first
}

func (s *server) Close() error {
	err := s.http.Close()
	s.serving.Wait()
	return err
}

// track makes room for a new peer by dropping the oldest. Were the new one to
// wait, a few silent peers could fail a probe and have the daemon restarted.
func (s *server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.serving.Add(1)
		if s.peers = append(s.peers, conn); len(s.peers) > maxPeers {
			_ = s.peers[0].Close() // it may just have closed by itself
			s.peers = slices.Delete(s.peers, 0, 1)
		}
	case http.StateClosed:
		s.peers = slices.DeleteFunc(s.peers, func(peer net.Conn) bool { return peer == conn })
		s.serving.Done()
	}
}

func answer(w http.ResponseWriter, r *http.Request, serving bool) {
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case r.URL.Path != "/healthz" && r.URL.Path != "/ping":
		http.Error(w, "only /healthz and /ping are served here", http.StatusNotFound)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET or HEAD", http.StatusMethodNotAllowed)
	case !serving:
		http.Error(w, "the daemon is starting or stopping", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok\n") // a peer that left needs no answer
	}
}
