package dns

import (
	"sync"
	"time"
)

// filesFreshness is how long the resolver's files are cached, so that a burst of lookups reads them once.
const filesFreshness = time.Second

// Follow has r take its configuration from read, whenever that reports a change. Calls of read do not overlap. Follow comes before any lookup.
func (r *Resolver) Follow(read func() (resolvConf, hosts string, changed bool)) {
	var (
		mu     sync.Mutex
		latest = &Resolver{settings: r.settings}
		readAt = time.Now()
	)
	r.latest = func() *Resolver {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > filesFreshness {
			if resolvConf, hosts, changed := read(); changed {
				latest = NewResolver(resolvConf, hosts)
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
