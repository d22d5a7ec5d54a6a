//go:build linux

package harness

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Proxy stands between a daemon and its Host, and cuts their connections as a
// network would. The zero value forwards everything.
type Proxy struct {
	mu      sync.Mutex
	sockets []net.Conn
	// fuses are the bytes to forward, either way, before each of the coming cuts.
	fuses []int
}

// CutAfter plans one cut for each count of bytes, which begins at the cut before.
func (p *Proxy) CutAfter(counts ...int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fuses = append(p.fuses, counts...)
}

// CutsLeft counts the planned cuts that have not happened.
func (p *Proxy) CutsLeft() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.fuses)
}

// Cut ends every connection now.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

func (p *Proxy) cut() {
	for _, socket := range p.sockets {
		_ = socket.Close() // it may have ended by itself
	}
	p.sockets = nil
}

// Stall forwards nothing for a while.
func (p *Proxy) Stall(pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	time.Sleep(pause)
}

// Hold forwards nothing until release is called.
func (p *Proxy) Hold() (release func()) {
	p.mu.Lock()
	return p.mu.Unlock
}

// Before returns an address that leads to target: with no Proxy, target itself.
func (p *Proxy) Before(t testing.TB, target string) string {
	if p == nil {
		return target
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var accepting, forwarding sync.WaitGroup
	accepting.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.mu.Lock()
			p.sockets = append(p.sockets, near, far)
			p.mu.Unlock()
			forwarding.Go(func() { p.forward(near, far) })
			forwarding.Go(func() { p.forward(far, near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.Cut()
		forwarding.Wait()
	})
	return listener.Addr().String()
}

func (p *Proxy) forward(to, from net.Conn) {
	defer to.Close()
	chunk := make([]byte, 32<<10)
	for {
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		n, last := p.allow(n)
		if _, err = to.Write(chunk[:n]); last {
			p.Cut()
		}
		if last || err != nil {
			return
		}
	}
}

// allow returns how many of n bytes may pass, and whether a cut follows them.
func (p *Proxy) allow(n int) (int, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.fuses) == 0:
		return n, false
	case p.fuses[0] >= n:
		p.fuses[0] -= n
		return n, false
	default:
		n, p.fuses = p.fuses[0], p.fuses[1:]
		return n, true
	}
}
