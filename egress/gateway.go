package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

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

	reporting sync.Mutex
	decided   func(*eipv1.EgressDecision) error // nil after Close

	mu      sync.Mutex
	sockets []io.Closer
	flows   map[*flow]struct{}
}

// NewGateway returns a gateway that enforces spec, or invalid_params.
//
// decided is told each decision before it takes effect, one at a time. Update
// and Close wait for it, so it must not wait for them. If it fails, the traffic
// is refused.
func (s *Service) NewGateway(spec *eipv1.EgressPolicy, decided func(*eipv1.EgressDecision) error) (*Gateway, error) {
	first, err := policy.New(spec, s.dialer.Bounds)
	if err != nil {
		return nil, err
	}
	authority, err := ca.New()
	if err != nil {
		return nil, fmt.Errorf("egress: make the Session's CA: %w", err)
	}
	g := &Gateway{service: s, authority: authority, decided: decided, flows: map[*flow]struct{}{}}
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

// Update changes the policy, all or nothing. It cuts the connections that lose
// their permission or a secret, and returns when they have ended.
func (g *Gateway) Update(params *eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	next, cut, err := g.replacePolicy(params)
	if err != nil {
		return nil, err
	}
	for _, f := range cut {
		_ = g.record(f.protocol, f.target, "", fmt.Errorf("cut by an update: %w", context.Cause(f.ctx)))
		<-f.ended
	}
	return next.Status(), nil
}

func (g *Gateway) replacePolicy(params *eipv1.EgressUpdateParams) (next *policy.Policy, cut []*flow, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return nil, nil, errClosed()
	}
	current := g.policy.Load()
	if next, err = current.Update(params); err != nil {
		return nil, nil, err
	}
	g.policy.Store(next)
	for f := range g.flows {
		_, denial := next.Decide(f.target)
		if denial == nil && f.intercepted && !next.KeepsSecretsOf(current, f.target) {
			denial = errors.New("a secret is no longer bound to this host")
		}
		if denial == nil && f.direct && !next.IsDirect() {
			denial = errors.New("the names in this connection were not checked")
		}
		if denial != nil {
			f.cancel(denial)
			cut = append(cut, f)
		}
	}
	return next, cut, nil
}

// Variables returns those of each new command: the current placeholders, and the variables that point tools
// at TrustBundlePath. The latter are only defaults in a direct network where no TLS is intercepted.
func (g *Gateway) Variables() (fixed, defaults map[string]string) {
	current, trust := g.policy.Load(), map[string]string{}
	for _, name := range policy.TrustVariables() {
		trust[name] = TrustBundlePath
	}
	if current.IsDirect() && len(current.Secrets()) == 0 && !g.service.interceptAll {
		return nil, trust
	}
	fixed = trust
	for _, secret := range current.Secrets() {
		fixed[secret.Env] = secret.Placeholder
	}
	return fixed, nil
}

// TrustBundle returns the machine's roots and this Session's CA, as PEM.
func (g *Gateway) TrustBundle() []byte {
	return slices.Concat(g.service.roots.PEM(), g.authority.PEM())
}

// Close cuts all traffic, and returns once the gateway's goroutines have ended.
func (g *Gateway) Close() error {
	g.mu.Lock()
	g.cancel()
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
