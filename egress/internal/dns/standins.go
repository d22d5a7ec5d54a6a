// Package dns answers a Session's queries, and resolves names for the gateway itself.
package dns

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"a13n-sandbox/egress/internal/layout"
)

// maxStandIns is how many names keep their address. It is a fraction of the
// range, so that a forgotten address stays unused for long.
const maxStandIns = 8192

// StandIns gives each name an address of its own, by which the gateway later
// knows the name that a connection is for. The zero value is ready.
type StandIns struct {
	mu     sync.Mutex
	last   uint16
	byName map[string]uint16
	names  map[uint16]string
}

// Address returns name's stand-in.
func (s *StandIns) Address(name string) netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	number, known := s.byName[name]
	if !known {
		if s.names == nil {
			s.byName, s.names = map[string]uint16{}, map[uint16]string{}
		}
		s.last++
		number = s.last
		oldest := number - maxStandIns
		delete(s.byName, s.names[oldest])
		delete(s.names, oldest)
		s.byName[name], s.names[number] = number, name
	}
	addr := layout.StandIns().Addr().As4()
	binary.BigEndian.PutUint16(addr[2:], number)
	return netip.AddrFrom4(addr)
}

// Name returns the name that addr stands for, if any.
func (s *StandIns) Name(addr netip.Addr) (string, bool) {
	if !layout.StandIns().Contains(addr) {
		return "", false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name, known := s.names[binary.BigEndian.Uint16(addr.AsSlice()[2:])]
	return name, known
}
