package dns

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// maxRemembered bounds the names whose addresses are cached, and separately those whose lookup timed out.
	maxRemembered = 1024
	// memoryTime is the longest that anything is cached: addresses, a name's timeout, or a server's.
	memoryTime = time.Minute
	// partialTime is how long addresses are kept when one of the two questions got no answer.
	partialTime = 5 * time.Second

	// A QuickLookup waits for longWait, or for shortWait if the name has recently timed out.
	longWait  = 500 * time.Millisecond
	shortWait = 20 * time.Millisecond
)

// addresses are a name's, until they expire.
type addresses struct {
	addrs   []netip.Addr
	expires time.Time
}

func lifeOf(answers []dnsmessage.Resource, complete bool) time.Duration {
	life := partialTime
	if complete {
		life = memoryTime
	}
	for _, answer := range answers {
		life = min(life, time.Duration(answer.Header.TTL)*time.Second)
	}
	return life
}

// A memory is what a Resolver has learnt of names and of its servers. The zero value is empty.
type memory struct {
	mu    sync.Mutex
	known map[string]addresses
	// first is the server to start with until firstUntil, since those before it did not answer.
	first      int
	firstUntil time.Time
	// silent has the names whose QuickLookup timed out, and until when that is remembered.
	silent map[string]time.Time
	// heard says that some server has answered. Until then, a timeout for one name counts for every name.
	heard bool
}

func (m *memory) recall(name string) []netip.Addr {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.known[name]; time.Now().Before(found.expires) {
		return found.addrs
	}
	return nil
}

func (m *memory) keep(name string, found addresses) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil || len(m.known) >= maxRemembered {
		m.known = map[string]addresses{}
	}
	m.known[name] = found
}

func (m *memory) firstServer() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.firstUntil) {
		return m.first
	}
	return 0
}

func (m *memory) noteAnswer(server int, afterTimeout bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.heard = true; afterTimeout {
		m.first, m.firstUntil = server, time.Now().Add(memoryTime)
	}
}

// silenceKey is called under mu.
func (m *memory) silenceKey(name string) string {
	if m.heard {
		return name
	}
	return ""
}

func (m *memory) quickPatience(name string) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.silent[m.silenceKey(name)]) {
		return shortWait
	}
	return longWait
}

// noteSilence records a timeout for name. It does not extend an earlier one, so that a slow server eventually gets longWait again.
func (m *memory) noteSilence(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.silent == nil || len(m.silent) >= maxRemembered {
		m.silent = map[string]time.Time{}
	}
	if key, now := m.silenceKey(name), time.Now(); !now.Before(m.silent[key]) {
		m.silent[key] = now.Add(memoryTime)
	}
}
