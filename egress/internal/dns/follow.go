package dns

import (
	"sync"
	"time"
)

// filesFreshness spares a burst of lookups all but one reading of the files.
const filesFreshness = time.Second

// Follow has r take its configuration from read, for as long as that succeeds. It comes before any lookup.
func (r *Resolver) Follow(read func() (resolvConf, hosts string, _ error)) {
	var (
		mu     sync.Mutex
		latest = &Resolver{settings: r.settings}
		readAt = time.Now()
		texts  [2]string
	)
	r.latest = func() *Resolver {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > filesFreshness {
			if resolvConf, hosts, err := read(); err == nil && texts != [2]string{resolvConf, hosts} {
				latest, texts = NewResolver(resolvConf, hosts), [2]string{resolvConf, hosts}
			}
			readAt = time.Now()
		}
		return latest
	}
}

func (r *Resolver) current() *Resolver {
	if r.latest == nil {
		return r
	}
	return r.latest()
}
