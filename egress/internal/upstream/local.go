package upstream

import (
	"net/netip"
	"sync"
	"time"
)

// localFreshness is how long the local networks are cached, so that a burst of connections reads the routing table once.
const localFreshness = time.Second

// Recent returns a function that calls list, unless that has just succeeded.
func Recent(list func() ([]netip.Prefix, error)) func() ([]netip.Prefix, error) {
	var (
		mu       sync.Mutex
		networks []netip.Prefix
		listed   time.Time
	)
	return func() ([]netip.Prefix, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(listed) > localFreshness {
			fresh, err := list()
			if err != nil {
				return nil, err
			}
			networks, listed = fresh, time.Now()
		}
		return networks, nil
	}
}
