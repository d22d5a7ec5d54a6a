package gateway

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"a13n-sandbox/egress/internal/packet"
	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// maxUDPFlows bounds the UDP flows. A new one evicts the least recently used.
	maxUDPFlows = 256
	udpIdle     = 2 * time.Minute
	// maxEarly bounds the datagrams that wait while a flow is being dialled.
	maxEarly     = 128
	maxEarlySize = 128 << 10
)

type endpoints struct{ source, destination netip.AddrPort }

type udpRelay struct {
	gateway *Gateway
	replies *net.IPConn
	// lookups is a semaphore for the queries that wait for a resolver.
	lookups chan struct{}

	mu    sync.Mutex
	flows map[endpoints]*udpFlow
}

type udpFlow struct {
	*flow
	// Under the relay's lock:
	origin    net.Conn // nil until dialled
	early     [][]byte
	earlySize int
	used      time.Time
}

func (u *udpRelay) serve(socket *net.UDPConn) {
	g := u.gateway
	buffer, control := make([]byte, packet.MaxPayload), make([]byte, packet.ControlBytes)
	for g.ctx.Err() == nil {
		n, controlSize, _, source, err := socket.ReadMsgUDPAddrPort(buffer, control)
		if err != nil {
			g.pause()
			continue
		}
		destination, ok := packet.Destination(control[:controlSize])
		if !ok {
			continue
		}
		if ends := (endpoints{source, destination}); isResolver(destination) {
			u.answer(ends, buffer[:n])
		} else {
			u.forward(ends, buffer[:n])
		}
	}
}

// send hands the command a packet, which like any datagram may be lost.
func (u *udpRelay) send(ends endpoints, ipPacket []byte) {
	_, _ = u.replies.WriteToIP(ipPacket, &net.IPAddr{IP: ends.source.Addr().AsSlice()})
}

// refuse makes the command's socket fail now, so that it waits for no answer.
func (u *udpRelay) refuse(ends endpoints) {
	u.send(ends, packet.Unreachable(ends.source, ends.destination))
}

func (u *udpRelay) forward(ends endpoints, payload []byte) {
	u.mu.Lock()
	f := u.flows[ends]
	u.mu.Unlock()
	if f == nil || f.ctx.Err() != nil {
		if f = u.open(ends); f == nil {
			u.refuse(ends)
			return
		}
	}
	u.mu.Lock()
	f.used = time.Now()
	origin := f.origin
	if origin == nil && len(f.early) < maxEarly && f.earlySize+len(payload) <= maxEarlySize {
		f.early, f.earlySize = append(f.early, bytes.Clone(payload)), f.earlySize+len(payload)
	}
	u.mu.Unlock()
	if origin != nil {
		_, _ = origin.Write(payload)
	}
}

// open starts a flow, or returns nil if it is refused.
func (u *udpRelay) open(ends endpoints) *udpFlow {
	g := u.gateway
	target := g.targetOf(ends.destination)
	admitted, err := g.admit(eipv1.EgressProtocol_UDP, target)
	if err != nil {
		_ = g.deny(eipv1.EgressProtocol_UDP, target, err)
		return nil
	}
	if admitted.intercepted {
		g.release(admitted)
		_ = g.deny(admitted.protocol, target, policy.Deny("HTTP/3 cannot be intercepted: use TCP"))
		return nil
	}
	f := &udpFlow{flow: admitted}
	u.mu.Lock()
	if len(u.flows) >= maxUDPFlows {
		u.evictStalest()
	}
	u.flows[ends] = f
	u.mu.Unlock()

	g.running.Go(func() {
		u.converse(ends, f)
		u.mu.Lock()
		if u.flows[ends] == f {
			delete(u.flows, ends)
		}
		u.mu.Unlock()
		g.release(f.flow)
	})
	return f
}

func (u *udpRelay) evictStalest() {
	var stalest endpoints
	for ends, f := range u.flows {
		if known := u.flows[stalest]; known == nil || f.used.Before(known.used) {
			stalest = ends
		}
	}
	u.flows[stalest].cancel(nil)
	delete(u.flows, stalest)
}

// converse dials, and passes the origin's datagrams back until f is cut or idle.
func (u *udpRelay) converse(ends endpoints, f *udpFlow) {
	origin, err := u.gateway.dial(f.flow)
	if err != nil {
		u.refuse(ends)
		return
	}
	defer origin.Close()
	defer context.AfterFunc(f.ctx, func() { origin.Close() })()
	u.mu.Lock()
	for _, payload := range f.early {
		_, _ = origin.Write(payload)
	}
	f.origin, f.early = origin, nil
	u.mu.Unlock()

	buffer := make([]byte, packet.MaxPayload)
	for {
		_ = origin.SetReadDeadline(time.Now().Add(udpIdle))
		n, err := origin.Read(buffer)
		u.mu.Lock()
		if err == nil {
			f.used = time.Now()
		}
		idle := time.Since(f.used) >= udpIdle
		u.mu.Unlock()
		switch {
		case err == nil:
			u.send(ends, packet.Datagram(ends.destination, ends.source, buffer[:n]))
		case idle || f.ctx.Err() != nil:
			return
		case !errors.Is(err, os.ErrDeadlineExceeded):
			u.refuse(ends)
			return
		}
	}
}
