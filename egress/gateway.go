package egress

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Gateway carries one Session's traffic. Its methods may be called concurrently.
type Gateway struct {
	service   *Service
	authority *ca.Authority
	standIns  dns.StandIns
	policy    atomic.Pointer[policy.Policy] // stored under mu
	origins   atomic.Int32                  // connections made for intercepted requests
	sending   atomic.Pointer[func(context.Context, Message)]

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	ask Asker // nil if nobody can be asked
	// streams has a place for each connection that is being served, and does not wait for an approver.
	streams chan struct{}

	reporting sync.Mutex
	decided   func(*eipv1.EgressDecision) error // nil after Close

	mu      sync.Mutex
	sockets []io.Closer
	flows   map[*flow]struct{}
	lapse   *time.Timer // nil unless a timed host is allowed
	asking  asking
	// referrers has, for a target that an SRV record named, the host whose record it was.
	referrers map[policy.Target]string
}

// NewGateway returns a gateway that enforces spec, or invalid_params.
//
// decided is told each decision before it takes effect, one at a time. Update
// and Close wait for it, so it must not wait for them. If it fails, the traffic
// is refused. ask may be nil.
func (s *Service) NewGateway(spec *eipv1.EgressPolicy, decided func(*eipv1.EgressDecision) error, ask Asker) (*Gateway, error) {
	first, err := policy.New(spec, s.dialer.Bounds)
	if err != nil {
		return nil, err
	}
	authority, err := ca.New()
	if err != nil {
		return nil, fmt.Errorf("egress: make the Session's CA: %w", err)
	}
	g := &Gateway{service: s, authority: authority, decided: decided, ask: ask, streams: make(chan struct{}, maxStreams), flows: map[*flow]struct{}{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.policy.Store(first)
	return g, nil
}

// Start serves the sockets that netns.Capture returned. It takes them over,
// even if it fails.
func (g *Gateway) Start(files []*os.File) error {
	defer closeAll(files)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return errClosed()
	}
	if len(files) != layout.SocketCount {
		return fmt.Errorf("egress: got %d sockets, not %d", len(files), layout.SocketCount)
	}
	streams, streamErr := adopt[*net.TCPListener](g, files[layout.StreamSocket], net.FileListener)
	datagrams, datagramErr := adopt[*net.UDPConn](g, files[layout.DatagramSocket], net.FilePacketConn)
	replies, replyErr := adopt[*net.IPConn](g, files[layout.ReplySocket], net.FilePacketConn)
	if err := cmp.Or(streamErr, datagramErr, replyErr); err != nil {
		return fmt.Errorf("egress: take over the Session's sockets: %w", err)
	}
	udp := &udpRelay{gateway: g, replies: replies, lookups: make(chan struct{}, maxLookups), flows: map[endpoints]*udpFlow{}}
	g.scheduleLapse(time.Now())
	g.running.Go(func() { g.acceptStreams(streams) })
	g.running.Go(func() { udp.serve(datagrams) })
	return nil
}

// adopt makes a Socket of file, for g to close.
func adopt[Socket, Opened io.Closer](g *Gateway, file *os.File, open func(*os.File) (Opened, error)) (socket Socket, err error) {
	opened, err := open(file)
	if err != nil {
		return socket, err
	}
	g.sockets = append(g.sockets, opened)
	socket, ok := io.Closer(opened).(Socket)
	if !ok {
		return socket, fmt.Errorf("got a %T, not a %T", opened, socket)
	}
	return socket, nil
}

// Status describes the current policy, without the values of its secrets.
func (g *Gateway) Status() *eipv1.EgressStatus { return g.policy.Load().Status() }

// Close cuts all traffic, and returns once the gateway's goroutines have ended.
func (g *Gateway) Close() error {
	g.mu.Lock()
	g.cancel()
	g.stopLapse()
	closeAll(g.sockets)
	g.sockets = nil
	g.mu.Unlock()
	g.running.Wait()

	// A dial that net/http has abandoned may still be unwinding.
	g.reporting.Lock()
	defer g.reporting.Unlock()
	g.decided = nil
	return nil
}

func errClosed() error {
	return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session's egress gateway is closed")
}

func closeAll[C io.Closer](closers []C) {
	for _, c := range closers {
		c.Close()
	}
}
