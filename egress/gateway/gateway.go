// Package gateway is the only way out of a controlled Session's network namespace. It serves the sockets
// that package netns opened there. It parses what commands and servers send, so it runs in a process that
// has no rights and no files, and asks the Daemon for whatever takes either.
//
// Commands resolve an allowed name to a stand-in address. When they connect to
// it, the gateway knows the name again, decides, resolves it for real and dials.
package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/dns"
	"a13n-sandbox/egress/internal/layout"
	"a13n-sandbox/egress/internal/policy"
	"a13n-sandbox/egress/internal/upstream"
	"a13n-sandbox/egress/netns"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// SocketCount is how many sockets Start takes.
const SocketCount = layout.SocketCount

// A Daemon is what a Gateway reports to. Update and Close wait for its methods, which must return soon after ctx ends.
type Daemon interface {
	// Decided is told each decision before it takes effect, one at a time. If it fails, the traffic is refused.
	Decided(*eipv1.EgressDecision) error
	// Ask waits up to patience for an approver. It returns who answered, and no error for a yes.
	Ask(ctx context.Context, question *eipv1.HostQuestion, patience time.Duration) (by string, _ error)
	// Sending comes before each request, and each message of a client's WebSocket, leaves for an intercepted host.
	Sending(ctx context.Context, host string)
	// ResolverFiles returns the latest, or only their version if that is knownVersion.
	ResolverFiles(knownVersion uint64) (*gatewaypb.ResolverFiles, error)
}

// A Gateway carries one Session's traffic. Its methods may be called concurrently.
type Gateway struct {
	daemon       Daemon
	dialer       upstream.Dialer
	roots        *ca.Roots
	authority    *ca.Authority
	interceptAll bool

	standIns dns.StandIns
	policy   atomic.Pointer[policy.Policy] // stored under mu
	origins  atomic.Int32                  // connections made for intercepted requests

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	// streams has a place for each connection that is being served, and does not wait for an approver.
	streams chan struct{}
	// reporting is held during Daemon.Decided.
	reporting sync.Mutex

	mu      sync.Mutex
	sockets []io.Closer
	flows   map[*flow]struct{}
	lapse   *time.Timer // nil unless a timed host is allowed
	asking  asking
	// referrers has, for a target that an SRV record named, the host whose record it was.
	referrers map[policy.Target]string
}

// New returns a Gateway that serves nothing until Start.
func New(setup *gatewaypb.Setup, daemon Daemon) (*Gateway, error) {
	settings := setup.GetSettings()
	g := &Gateway{
		daemon: daemon, roots: ca.RootsIn(settings.GetRoots()), interceptAll: settings.GetInterceptAll(),
		dialer:  upstream.Dialer{Resolver: newResolver(settings, daemon), Local: upstream.Recent(netns.LocalNetworks)},
		streams: make(chan struct{}, maxStreams), flows: map[*flow]struct{}{},
	}
	var boundsErr, proxyErr, authorityErr error
	g.dialer.Bounds, boundsErr = boundsOf(settings)
	g.dialer.HTTPSProxy, g.dialer.HTTPProxy, proxyErr = upstream.NewProxies(settings.GetProxyVariables(), g.roots)
	g.authority, authorityErr = ca.Load(setup.GetCertificate(), setup.GetKey())
	first, policyErr := policy.Import(setup.GetPolicy(), g.dialer.Bounds)
	if err := cmp.Or(boundsErr, proxyErr, authorityErr, policyErr); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.policy.Store(first)
	return g, nil
}

func boundsOf(settings *gatewaypb.Settings) (policy.Bounds, error) {
	bounds := policy.Bounds{Reach: policy.Reach(settings.GetReach()), PrivateHosts: settings.GetPrivateHosts()}
	for _, text := range settings.GetPrivateRanges() {
		opened, err := netip.ParsePrefix(text)
		if err != nil {
			return bounds, err
		}
		bounds.Private = append(bounds.Private, opened)
	}
	return bounds, nil
}

func newResolver(settings *gatewaypb.Settings, daemon Daemon) *dns.Resolver {
	first := settings.GetResolverFiles()
	resolver, version := dns.NewResolver(string(first.GetResolvConf()), string(first.GetHosts())), first.GetVersion()
	if settings.GetFollowsResolverFiles() {
		resolver.Follow(func() (resolvConf, hosts string, changed bool) {
			files, err := daemon.ResolverFiles(version)
			if err != nil || files.GetVersion() == version {
				return "", "", false
			}
			version = files.GetVersion()
			return string(files.GetResolvConf()), string(files.GetHosts()), true
		})
	}
	return resolver
}

// Start serves the sockets that netns.Capture returned. It takes them over,
// even if it fails.
func (g *Gateway) Start(files [SocketCount]*os.File) error {
	defer closeAll(files[:])
	g.mu.Lock()
	defer g.mu.Unlock()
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

// Close cuts all traffic, and returns once the gateway's goroutines have ended.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.cancel()
	g.stopLapse()
	closeAll(g.sockets)
	g.sockets = nil
	g.mu.Unlock()
	g.running.Wait()
}

func errClosed() error {
	return wire.Errorf(eipv1.ErrorType_NOT_INITIALIZED, "the Session's egress gateway is closed")
}

func closeAll[C io.Closer](closers []C) {
	for _, c := range closers {
		c.Close()
	}
}
